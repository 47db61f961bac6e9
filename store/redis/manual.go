package redis

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/store"
)

// Every instance has a copy of the manual bans and of the recent lifts, and for
// each network the later ruling holds. So the instances can put back what Redis
// loses, and one that missed a lift yields to any that saw it.

const (
	// rulingsOrderedFor is how long the time of a ruling matters. Redis keeps it twice as long.
	rulingsOrderedFor = int64(24 * time.Hour / time.Microsecond)
	// restoreAfter gives every instance a poll in which to put back the lifts that it knows of.
	restoreAfter = pollInterval * 3 / 2
)

// ruling is an operator's last word on a network. Times are Redis's.
type ruling struct {
	at    int64 // zero if it is too old to be known
	until int64 // zero for a lift
}

type manualBans struct {
	rulings map[netip.Prefix]ruling
	index   netset.Map[int64] // when the bans end
}

// ManualBan implements [store.Store].
func (s *Store) ManualBan(addr netip.Addr) time.Duration {
	bans := s.replica.manual.Load()
	if bans == nil || bans.index.Len() == 0 {
		return 0
	}
	var left int64
	for until := range bans.index.Holding(addr) {
		left = max(left, until-s.redisNow())
	}
	return micros(left)
}

func (r *replica) rulings() map[netip.Prefix]ruling {
	if bans := r.manual.Load(); bans != nil {
		return bans.rulings
	}
	return nil
}

// manualBans returns the selected manual bans in force, ordered by network.
func (s *Store) manualBans(sel store.Selector) (list []store.Ban) {
	rulings, now := s.replica.rulings(), s.redisNow()
	for _, network := range slices.SortedFunc(maps.Keys(rulings), netip.Prefix.Compare) {
		if ban := manualBan(network, rulings[network].until); now < rulings[network].until && sel.Selects(ban) {
			list = append(list, ban)
		}
	}
	return list
}

func manualBan(network netip.Prefix, until int64) store.Ban {
	end := time.UnixMicro(until)
	return store.Ban{Network: network, Until: end, Forget: end}
}

// newRuling is the arguments of change.lua that ban a network for d, or lift its ban if d is zero.
func newRuling(network netip.Prefix, d time.Duration) []string {
	return []string{network.String(), "", strconv.FormatInt(d.Microseconds(), 10)}
}

// loadManualBans renews the copy, and puts back what Redis has lost of it. It
// reports whether the two now agree.
func (s *Store) loadManualBans(ctx context.Context) (agree bool, err error) {
	r, rulings := &s.replica, map[netip.Prefix]ruling{}
	// In this order, a lift in between does not look like a loss.
	err = s.scan(ctx, s.names.manual, func(network netip.Prefix, until int64) { rulings[network] = ruling{until: until} })
	if err == nil {
		err = s.scan(ctx, s.names.rulings, func(network netip.Prefix, at int64) { rulings[network] = ruling{at, rulings[network].until} })
	}
	if err != nil {
		return false, err
	}
	lost, missing := s.mergeCopy(rulings)
	bans := &manualBans{rulings: rulings}
	for network, ruling := range rulings {
		if ruling.until > s.redisNow() {
			bans.index.Put(network, ruling.until)
		}
	}
	r.manual.Store(bans)
	r.lifts = nil

	if len(lost) == 0 {
		r.lostAt = time.Time{}
	} else if r.lostAt.IsZero() {
		r.lostAt = time.Now()
		s.logLoss("Redis has lost manual bans, which this instance puts back", lost)
	} else if time.Since(r.lostAt) >= restoreAfter {
		missing = append(missing, lost...)
	}
	for chunk := range slices.Chunk(missing, chunkSize) {
		var args []string
		for _, network := range chunk {
			args = append(args, network.String(), strconv.FormatInt(rulings[network].at, 10), strconv.FormatInt(rulings[network].until, 10))
		}
		if _, err := s.announce(ctx, change{Kind: changeBan}, args...); err != nil {
			return false, err
		}
	}
	return len(lost) == 0, nil
}

// mergeCopy adds to Redis's rulings those of the copy that prevail. It returns
// their networks: the bans that Redis has lost, and all else that it is missing.
func (s *Store) mergeCopy(rulings map[netip.Prefix]ruling) (lost, missing []netip.Prefix) {
	r, now := &s.replica, s.redisNow()
	inStep := !r.slept.Load() && s.now()-r.syncedAt < rulingsOrderedFor
	var abandoned []netip.Prefix
	for network, mine := range r.rulings() {
		theirs := rulings[network]
		ahead := max(mine.at, now-rulingsOrderedFor) - max(theirs.at, now-rulingsOrderedFor)
		// An instance of the first release lifts without a ruling, and only announces it.
		lifts := func(ch change) bool {
			return ch.Rule == "" && ch.Key == "" && (!ch.Network.IsValid() || ch.Network.Overlaps(network)) && ch.at+s.skew.Load() >= mine.at
		}
		switch {
		case ahead < 0 || ahead == 0 && (mine.until <= now || theirs.until > 0):
		case mine.until <= now || mine.until == theirs.until:
			rulings[network], missing = mine, append(missing, network)
		case theirs.until == 0 && slices.ContainsFunc(r.lifts, lifts):
			rulings[network], missing = ruling{at: mine.at + 1}, append(missing, network)
		case inStep:
			rulings[network], lost = mine, append(lost, network)
		default:
			abandoned = append(abandoned, network)
		}
	}
	if len(abandoned) > 0 {
		s.logLoss("Redis has lost manual bans, and this instance was out of step, so it cannot tell whether they were lifted", abandoned)
	}
	return lost, missing
}

func (s *Store) logLoss(message string, networks []netip.Prefix) {
	const mostNamed = 20
	slices.SortFunc(networks, netip.Prefix.Compare)
	s.link.logger.Warn(message, "redis", s.link.target, "bans", len(networks), "networks", networks[:min(len(networks), mostNamed)])
}

// scan visits the sound members of a sorted set of networks, which times score.
func (s *Store) scan(ctx context.Context, key string, visit func(netip.Prefix, int64)) error {
	var page rueidis.ScanEntry
	for more := true; more; more = page.Cursor != 0 {
		err := s.link.command(ctx, func(ctx context.Context, client rueidis.Client) (err error) {
			page, err = client.Do(ctx, client.B().Zscan().Key(key).Cursor(page.Cursor).Count(chunkSize).Build()).AsScanEntry()
			return absentIfForeign(err)
		})
		if err != nil {
			return err
		}
		for pair := range slices.Chunk(page.Elements, 2) {
			network, err := netip.ParsePrefix(pair[0])
			score, _ := strconv.ParseFloat(pair[len(pair)-1], 64)
			if err == nil && score > 0 && score < float64(s.redisNow()+horizon) {
				visit(network, int64(score))
			}
		}
	}
	return nil
}
