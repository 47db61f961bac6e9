package replay

import (
	"math"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/algorithm"
	"github.com/weirlimit/weir/store"
)

// never is the need of a client whom no count spares.
const never = math.MaxInt64

// demand is what a client asked of one rate, had nothing been refused.
type demand struct {
	// peak is the most that it used in one window.
	peak int64
	// need is the smallest count that refuses it nothing, where counts up to
	// algorithm.ExactCount are concerned, and largeNeed is that for the counts
	// above, at which a sliding window is a little stricter.
	need, largeNeed int64
}

// meter measures one key's demand with the engine's own counters, under a limit
// that refuses nothing.
type meter struct {
	limit algorithm.Limit
	// counter counts as a large limit does, and exact as a small one. Each has a
	// bounded size, exact because it stops at the first count that is not small.
	counter, exact algorithm.Counter
	bucket         *bucketMeter // nil for the other algorithms
}

func newMeters(rule weir.Rule) []meter {
	all := make([]meter, len(rule.Limit))
	for i, rate := range rule.Limit {
		m := &all[i]
		m.limit = algorithm.Limit{Kind: algorithm.Sliding, Count: store.MaxCount, Window: rate.Window.Microseconds()}
		switch rule.Algorithm {
		case weir.Fixed:
			m.limit.Kind = algorithm.Fixed
		case weir.Bucket:
			m.bucket = &bucketMeter{window: m.limit.Window, burst: int64(burstOf(rule, rate)), count: 1}
		}
	}
	return all
}

// burstOf returns the burst that the rule sets for one of its rates, or zero.
func burstOf(rule weir.Rule, rate weir.Rate) int {
	for _, other := range rule.Limit {
		if other.Window < rate.Window {
			return 0
		}
	}
	return rule.Burst
}

// add notes in d that a request had to fit at now, and was then charged or not.
func (m *meter) add(d *demand, now, cost int64, charged bool) {
	large := measure(&m.counter, &m.limit, now, cost, charged)
	small := large
	if m.limit.Kind == algorithm.Sliding && d.peak <= algorithm.ExactCount {
		exactLimit := m.limit
		exactLimit.Count = algorithm.ExactCount
		small = measure(&m.exact, &exactLimit, now, cost, charged)
	}
	if charged && small > algorithm.ExactCount {
		d.peak = max(d.peak, large)
	} else if charged {
		d.peak = max(d.peak, small)
	}
	if m.bucket != nil {
		small = m.bucket.add(now, cost, charged)
		large = small
	}
	d.need, d.largeNeed = max(d.need, small), max(d.largeNeed, large)
}

// measure returns what c holds at now with cost on top.
func measure(c *algorithm.Counter, limit *algorithm.Limit, now, cost int64, charged bool) int64 {
	c.Advance(limit, now)
	total := c.Used + cost
	if total > store.MaxCount {
		return store.MaxCount + 1
	}
	if charged {
		c.Charge(limit, now, cost)
	}
	return total
}

// idle reports whether a fresh meter would do as well from now on.
func (m *meter) idle(now int64) bool {
	return m.counter.Expires <= now && (m.bucket == nil || m.bucket.idle(now))
}
