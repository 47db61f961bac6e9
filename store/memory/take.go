package memory

import (
	"github.com/weirlimit/weir/internal/inmemory"
	"github.com/weirlimit/weir/store"
)

// taker is a Store as the engine sees it.
type taker struct{ *Store }

// Take implements [inmemory.Taker].
func (s taker) Take(key store.Fingerprint, limit *store.Limit, cost int64, bans bool) (taken inmemory.Taken, ok bool) {
	id := fingerprintOf(key)
	sh := &s.shards[s.shardIndex(id)]
	sh.expect(id)
	now := s.now()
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
