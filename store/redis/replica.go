package redis

import (
	"context"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/store"
)

// change is an entry in the stream through which instances learn of what
// operators do elsewhere. Its JSON is part of the stored format.
type change struct {
	Kind string `json:"kind"`
	By   string `json:"by"`

	Network netip.Prefix `json:"network,omitzero"`
	Rule    string       `json:"rule,omitempty"`
	Key     string       `json:"key,omitempty"`
}

const (
	changeBan   = "ban"
	changeLift  = "lift"
	changeReset = "reset"
)

func (ch change) selector() store.Selector {
	return store.Selector{Network: ch.Network, Rule: ch.Rule, Key: ch.Key}
}

// replica is this instance's copy of what every request needs from Redis.
type replica struct {
	manual atomic.Pointer[manualBans] // nil if there are none
	earned atomic.Int64               // how many earned bans are in force

	mu         sync.Mutex // held during a sync
	lastChange string     // the ID of the last change applied; empty before the first sync
	loaded     int64      // the size of the set of manual bans when it was read
	stale      bool       // the manual bans must be read again
}

// manualBans holds when bans end, on Redis's clock.
type manualBans struct {
	until map[netip.Prefix]int64
	index netset.Map[int64]
}

// ManualBan implements [store.Store].
func (s *Store) ManualBan(addr netip.Addr) time.Duration {
	bans := s.replica.manual.Load()
	if bans == nil {
		return 0
	}
	var left int64
	for until := range bans.index.Holding(addr) {
		left = max(left, until-s.redisNow())
	}
	return micros(left)
}

func (s *Store) redisNow() int64 { return s.now() + s.skew.Load() }

// manualBans returns the selected manual bans in force, ordered by network.
func (s *Store) manualBans(sel store.Selector) (list []store.Ban) {
	bans, now := s.replica.manual.Load(), s.redisNow()
	if bans == nil {
		return nil
	}
	for _, network := range slices.SortedFunc(maps.Keys(bans.until), netip.Prefix.Compare) {
		if ban := manualBan(network, bans.until[network]); now < bans.until[network] && sel.Selects(ban) {
			list = append(list, ban)
		}
	}
	return list
}

func manualBan(network netip.Prefix, until int64) store.Ban {
	end := time.UnixMicro(until)
	return store.Ban{Network: network, Until: end, Forget: end}
}

// announce adds ch to the stream, after placing the manual ban that any
// further arguments describe. It returns Redis's time.
func (s *Store) announce(ctx context.Context, ch change, ban ...string) (now int64, err error) {
	ch.By = s.id
	text, err := json.Marshal(ch)
	if err != nil {
		return 0, err
	}
	args := append([]string{string(text), ""}, ban...)
	if s.clock != nil {
		args[1] = strconv.FormatInt(s.now(), 10)
	}
	err = s.link.command(ctx, func(ctx context.Context, client rueidis.Client) error {
		now, err = changeScript.Exec(ctx, client, []string{s.names.manual, s.names.changes}, args).AsInt64()
		return err
	})
	if err != nil {
		return 0, err
	}
	return now, s.sync(ctx)
}

// sync brings the replica up to date. While nothing changes it is one round
// trip, and runs no script.
func (s *Store) sync(ctx context.Context) error {
	r := &s.replica
	r.mu.Lock()
	defer r.mu.Unlock()
	err := s.link.command(ctx, s.poll)
	if err == nil && r.stale {
		err = s.loadManualBans(ctx)
	}
	r.stale = err != nil
	return err
}

func (s *Store) poll(ctx context.Context, client rueidis.Client) error {
	r, b := &s.replica, client.B()
	changes := b.Xrange().Key(s.names.changes).Start("(" + r.lastChange).End("+").Build()
	if r.lastChange == "" {
		changes = b.Xrevrange().Key(s.names.changes).End("+").Start("-").Count(1).Build()
	}
	sent := s.now()
	replies := client.DoMulti(ctx, b.Time().Build(), changes, b.Zcard().Key(s.names.manual).Build(),
		b.Zlexcount().Key(s.names.bans).Min("["+indexTime(s.redisNow()+1)).Max("+").Build())
	for _, reply := range replies {
		if err := absentIfForeign(reply.Error()); err != nil {
			return err
		}
	}
	if clock, _ := replies[0].AsIntSlice(); len(clock) == 2 && s.clock == nil {
		s.skew.Store(clock[0]*1e6 + clock[1] - sent)
	}
	// Any error that remains is a foreign value, which reads as empty.
	entries, _ := replies[1].AsXRange()
	manual, _ := replies[2].AsInt64()
	earned, _ := replies[3].AsInt64()
	r.earned.Store(earned)
	r.stale, r.loaded = r.stale || manual != r.loaded, manual
	s.follow(entries)
	return nil
}

// follow applies the changes that other instances made since this one joined.
func (s *Store) follow(entries []rueidis.XRangeEntry) {
	r := &s.replica
	joined := r.lastChange != ""
	if !joined {
		r.lastChange = "0-0"
	}
	var lifts []change
	for _, entry := range entries {
		var ch change
		err := json.Unmarshal([]byte(entry.FieldValues["change"]), &ch)
		r.lastChange, r.stale = entry.ID, r.stale || ch.Kind != changeReset
		if joined && err == nil && ch.By != s.id && (ch.Kind == changeLift || ch.Kind == changeReset) {
			lifts = append(lifts, ch)
		}
	}
	if len(lifts) > 0 {
		s.liftHere(lifts...)
	}
}

// liftHere applies lifts and resets to this process's memory, and returns the
// bans that only it held.
func (s *Store) liftHere(changes ...change) (lifted []store.Ban) {
	s.known.follow(changes)
	for _, ch := range changes {
		bans, _ := s.fallback.Lift(context.Background(), ch.selector()) // it never fails
		lifted = append(lifted, bans...)
	}
	return s.onRedisClock(lifted)
}

// onRedisClock converts the times of the fallback's bans.
func (s *Store) onRedisClock(bans []store.Ban) []store.Ban {
	skew := micros(s.skew.Load())
	for i := range bans {
		bans[i].Until, bans[i].Forget = bans[i].Until.Add(skew), bans[i].Forget.Add(skew)
	}
	return bans
}

func (s *Store) loadManualBans(ctx context.Context) error {
	bans := &manualBans{until: map[netip.Prefix]int64{}}
	var page rueidis.ScanEntry
	for more := true; more; more = page.Cursor != 0 {
		err := s.link.command(ctx, func(ctx context.Context, client rueidis.Client) (err error) {
			page, err = client.Do(ctx, client.B().Zscan().Key(s.names.manual).Cursor(page.Cursor).Count(chunkSize).Build()).AsScanEntry()
			return absentIfForeign(err)
		})
		if err != nil {
			return err
		}
		for pair := range slices.Chunk(page.Elements, 2) {
			network, err := netip.ParsePrefix(pair[0])
			until, _ := strconv.ParseFloat(pair[len(pair)-1], 64)
			if now := s.redisNow(); err == nil && float64(now) < until && until < float64(now+horizon) {
				bans.until[network] = int64(until)
				bans.index.Put(network, int64(until))
			}
		}
	}
	if len(bans.until) == 0 {
		bans = nil
	}
	s.replica.manual.Store(bans)
	return nil
}

// absentIfForeign drops the error that a key of another type causes.
func absentIfForeign(err error) error {
	if reply, ok := rueidis.IsRedisErr(err); ok && strings.HasPrefix(reply.Error(), "WRONGTYPE") {
		return nil
	}
	return err
}
