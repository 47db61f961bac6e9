package memory

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/weirlimit/weir/internal/algorithm"
	"github.com/weirlimit/weir/store"
)

// shard is the counters and earned bans of some keys, under one lock and one
// share of the memory bound.
type shard struct {
	mu     sync.Mutex
	latest int64 // the latest time that a decision here has seen
	table  table
	arena  arena
	// scratch is room for the hits of a counter that has no block or outgrew it.
	scratch []algorithm.Hit

	bans map[fingerprint]earnedBan
	// banPeak is the most that bans has held: a Go map does not shrink.
	banPeak int

	budget  int
	evicted [ranks]uint64

	// Where table's slots are, for prefetching without the lock. They lie far
	// from it, on a cache line that seldom changes.
	slotsAt, slotCount atomic.Uintptr
	_                  [64]byte // keeps neighbours' locks on different cache lines
}

// expect starts to fetch the lock and the home slot of id, which are seldom in
// this core's cache, so that they arrive while the clock is being read.
func (sh *shard) expect(id fingerprint) {
	home := sh.slotsAt.Load() + uintptr(homeAmong(int(sh.slotCount.Load()), id)*slotBytes)
	prefetch(home)
	prefetch(home + 64)
	prefetch(uintptr(unsafe.Pointer(sh)))
}

// observe returns now, or a later time that the shard has already seen. The
// clock is read before the lock is taken, so readings can arrive out of order.
func (sh *shard) observe(now int64) int64 {
	sh.latest = max(sh.latest, now)
	return sh.latest
}

// counter is a slot unpacked for the algorithms. It is valid until the shard's
// next load or change.
type counter struct {
	algorithm.Counter
	limit   algorithm.Limit
	id      fingerprint
	slot    *slot // nil if the counter is not stored
	inBlock bool  // Hits is a slice of the slot's block
}

// load is read, but stores a change that must outlast a refusal.
func (sh *shard) load(c *counter, id fingerprint, limit *store.Limit, now int64) {
	if sh.read(c, id, limit, now) {
		sh.save(c, now)
	}
}

// read fills c with the counter id as it stands at now.
func (sh *shard) read(c *counter, id fingerprint, limit *store.Limit, now int64) (mustStore bool) {
	s := sh.table.find(id)
	c.id, c.slot, c.inBlock = id, s, false
	c.limit.Kind, c.limit.Window = algorithm.Kind(limit.Algorithm), limit.Window.Microseconds()
	c.limit.Count, c.limit.Burst = limit.Count, limit.Burst
	c.Hits = nil
	if s == nil || s.expires() <= now {
		c.Expires = now
		if s != nil {
			s.stamp &^= flagRefused
		}
	} else if c.Expires = s.expires(); limit.Algorithm == store.Bucket {
		c.Slack, c.Rate = int64(s.first), int64(s.second)
	} else if c.Used = int64(s.first); s.has(flagBlock) {
		c.Hits, c.inBlock = sh.arena.hits(s.second), true
	}
	return c.Advance(&c.limit, now)
}

// charge uses cost, which fits, and stores the counter.
func (sh *shard) charge(c *counter, cost, now int64) {
	if c.limit.Kind == algorithm.Sliding && len(c.Hits) == cap(c.Hits) {
		if cap(sh.scratch) < len(c.Hits)+2 {
			sh.scratch = make([]algorithm.Hit, 0, blockHits[sizeFor(len(c.Hits)+2)])
		}
		c.Hits, c.inBlock = append(sh.scratch, c.Hits...), false
	}
	c.Charge(&c.limit, now, cost)
	sh.save(c, now)
}

func (sh *shard) save(c *counter, now int64) {
	if c.inBlock && len(c.Hits) > 1 {
		sh.arena.keep(c.slot.second, c.Hits)
	} else if c.slot == nil || len(c.Hits) > 1 || c.slot.has(flagBlock) {
		sh.place(c, now)
	}
	s := c.slot
	s.stamp = c.Expires<<flagBits | s.stamp&(flagRefused|flagBlock)
	if c.limit.Kind == algorithm.Bucket {
		s.first, s.second = uint32(c.Slack), uint32(c.Rate)
	} else {
		s.first = uint32(c.Used)
	}
}

// place finds c a slot, and a block if it has several hits.
func (sh *shard) place(c *counter, now int64) {
	var want need
	if c.slot != nil {
		sh.arena.release(c.slot)
	}
	// One spare cell keeps the next hit from moving the log again.
	size := sizeFor(len(c.Hits) + 1)
	if len(c.Hits) > 1 {
		want.cells = cellsOf(size)
	}
	if c.slot == nil && !sh.table.hasRoomFor(1) || want.cells > 0 && !sh.arena.hasRoomFor(size) {
		want.slots = 1 // making room may evict this very counter
		sh.makeRoom(want, now)
		c.slot = sh.table.find(c.id)
	}
	if c.slot == nil {
		c.slot = sh.table.insert(c.id)
	}
	if want.cells > 0 {
		c.slot.second = sh.arena.put(size, c.Hits)
		c.slot.stamp |= flagBlock
	}
}

// forget removes a key's counters and its ban.
func (sh *shard) forget(key fingerprint) {
	sh.table.removeKey(key, sh.arena.release)
	delete(sh.bans, key)
}
