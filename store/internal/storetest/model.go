package storetest

import (
	"math/big"
	"sort"
	"time"

	"github.com/weirlimit/weir/store"
)

// model is a store written for plainness alone. It keeps every hit for ever,
// replays them for each question, and finds waits by search.
type model struct {
	hits map[counterName][]hit
	bans map[string]modelBan
}

type counterName struct {
	rule   string
	window time.Duration
}

type hit struct{ at, cost int64 }

type modelBan struct {
	until, forget int64
	offence       int32
}

// remaining returns what fits in limit at now, given all that it has admitted.
func remaining(hits []hit, limit store.Limit, now int64) int64 {
	window := limit.Window.Microseconds()
	if limit.Algorithm == store.Bucket {
		return tokens(hits, limit, now)
	}
	var used, closes int64
	for _, h := range hits {
		if limit.Algorithm == store.Sliding {
			closes = h.at + window
		} else if h.at >= closes {
			closes = h.at + window
		}
		if now < closes {
			used += h.cost
		}
	}
	return max(0, limit.Count-used)
}

// tokens fills a bucket in parts, of which a token has one for each
// microsecond of the window.
func tokens(hits []hit, limit store.Limit, now int64) int64 {
	times := func(a, b int64) *big.Int { return new(big.Int).Mul(big.NewInt(a), big.NewInt(b)) }
	window := limit.Window.Microseconds()
	full := times(limit.Burst, window)
	parts, last := new(big.Int).Set(full), int64(0)
	for _, h := range append(hits[:len(hits):len(hits)], hit{at: now}) {
		if parts.Add(parts, times(h.at-last, limit.Count)).Cmp(full) > 0 {
			parts.Set(full)
		}
		parts.Sub(parts, times(h.cost, window))
		last = h.at
	}
	return parts.Div(parts, big.NewInt(window)).Int64()
}

// untilFits returns how long after now cost first fits.
func untilFits(hits []hit, limit store.Limit, now, cost int64) time.Duration {
	fits := func(after int) bool { return remaining(hits, limit, now+int64(after)) >= cost }
	if fits(0) {
		return 0
	}
	return time.Duration(sort.Search(int(store.MaxDuration/tick), fits)) * tick
}

func (m *model) decide(checks []store.Check, now int64) {
	for i := range checks {
		checks[i].Result = m.judge(checks[i], now)
	}
	for _, check := range checks {
		for i, limit := range check.Limits {
			name := counterName{check.Key.Rule(), limit.Window}
			if room := remaining(m.hits[name], limit, now); check.Mode == store.Record && room > 0 {
				m.hits[name] = append(m.hits[name], hit{now, min(room, check.Cost)})
			} else if check.Mode == store.Charge && check.Result == admitted && allAdmitted(checks) {
				m.hits[name] = append(m.hits[name], hit{now, check.Cost})
			}
			check.Usage[i] = left(remaining(m.hits[name], limit, now), 0)
			if room := check.Usage[i].Remaining; room < limit.Burst {
				check.Usage[i].Reset = untilFits(m.hits[name], limit, now, room+1)
			}
		}
	}
}

func (m *model) judge(check store.Check, now int64) store.Result {
	if check.Mode == store.Record {
		return admitted
	}
	rule, result := check.Key.Rule(), admitted
	var wait time.Duration
	for _, limit := range check.Limits {
		hits := m.hits[counterName{rule, limit.Window}]
		wait = max(wait, untilFits(hits, limit, now, check.Cost))
		if remaining(hits, limit, now) < check.Cost+check.Reserved {
			result = crowded
		}
	}
	ban := m.bans[rule]
	switch {
	case now < ban.until:
		return banned(ban.offence, max(wait, time.Duration(ban.until-now)*tick))
	case wait == 0:
		return result
	case len(check.Bans) == 0 || check.Mode == store.Look:
		return limited(wait)
	case now >= ban.forget:
		ban.offence = 0
	}
	wait = max(wait, check.Bans[min(int(ban.offence), len(check.Bans)-1)])
	m.bans[rule] = modelBan{now + wait.Microseconds(), now + (wait + check.Forget).Microseconds(), ban.offence + 1}
	return newBan(ban.offence+1, wait)
}
