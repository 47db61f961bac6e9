package memory

import (
	"time"

	"github.com/weirlimit/weir/store"
)

// Taken is the answer of [Store.Take].
type Taken struct {
	Remaining int64
	Wait      time.Duration // zero if the cost was charged
	Now       int64         // as in [store.Query]
}

// Take is Decide, in half the time, for the commonest query: one Charge check
// of one limit. If bans is set and the answer has to do with a ban, Take changes
// nothing and reports false, and the caller must use Decide.
func (s *Store) Take(key store.Fingerprint, limit *store.Limit, cost int64, bans bool) (taken Taken, ok bool) {
	id := fingerprintOf(key)
	sh := &s.shards[s.shardIndex(id)]
	sh.expect(id)
	now := s.now()
	if bans && now < s.restoredUntil.Load() {
		return taken, false
	}
	var c counter
	sh.mu.Lock()
	now = sh.observe(now)
	sh.load(&c, id.counter(limit, false), limit, now)
	taken.Now, taken.Remaining = now, c.Remaining(&c.limit, now)
	switch fits := cost <= taken.Remaining; {
	case bans && (!fits || len(sh.bans) > 0 && now < sh.bans[id].until):
	case fits:
		sh.charge(&c, cost, now)
		taken.Remaining, ok = taken.Remaining-cost, true
	default:
		c.slot.stamp |= flagRefused
		taken.Wait, ok = micros(c.Wait(&c.limit, now, cost)), true
	}
	sh.mu.Unlock()
	return taken, ok
}
