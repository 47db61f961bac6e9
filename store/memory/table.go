package memory

import (
	"unsafe"

	"github.com/weirlimit/weir/store"
)

// fingerprint identifies a key or a counter. Its high half, never zero, picks
// the shard and the home slot, so all of a key's counters lie in one run.
type fingerprint struct{ high, low uint64 }

func fingerprintOf(key store.Fingerprint) fingerprint { return fingerprint{key.High | 1, key.Low} }

func (s *Store) shardIndex(key fingerprint) int { return int(key.high>>56) & (len(s.shards) - 1) }

// counter returns the identity of one of the key's counters.
func (key fingerprint) counter(limit *store.Limit, preflight bool) fingerprint {
	tag := uint64(limit.Window)<<3 | uint64(limit.Algorithm)<<1
	if preflight {
		tag |= 1
	}
	return fingerprint{key.high, key.low ^ tag}
}

// slot is one counter. It holds no pointer, so the collector skips the table.
type slot struct {
	id    fingerprint // zero if the slot is free
	stamp int64       // the expiry, shifted above the flags
	// Sliding and fixed: the cost used, and the offset of any block of hits.
	// Bucket: the slack and the rate.
	first, second uint32
}

const (
	flagRefused = 1 << iota // the client was refused while this counter lived
	flagBlock               // the hits are in the arena; otherwise the slot is the only hit
	flagBits    = iota

	slotBytes = int(unsafe.Sizeof(slot{}))
)

func (s *slot) free() bool          { return s.id.high == 0 }
func (s *slot) expires() int64      { return s.stamp >> flagBits }
func (s *slot) has(flag int64) bool { return s.stamp&flag != 0 }

// table is an open-addressed hash table with linear probing. It may have any
// size, which lets it grow in small steps and stay over half full.
type table struct {
	slots []slot
	used  int
}

// slotsFor returns the smallest table that holds count counters.
func slotsFor(count int) int { return (count*4 + 2) / 3 }

func (t *table) hasRoomFor(count int) bool { return slotsFor(t.used+count) <= len(t.slots) }

func homeAmong(slots int, id fingerprint) int {
	return int(uint64(uint32(id.high>>16)) * uint64(slots) >> 32)
}

func (t *table) home(id fingerprint) int { return homeAmong(len(t.slots), id) }

func (t *table) next(i int) int {
	if i++; i == len(t.slots) {
		return 0
	}
	return i
}

// find returns the slot of id, or nil. An insert leaves it valid; a removal
// or a resize does not.
func (t *table) find(id fingerprint) *slot {
	if t.used == 0 {
		return nil
	}
	for i := t.home(id); ; i = t.next(i) {
		if s := &t.slots[i]; s.id == id {
			return s
		} else if s.free() {
			return nil
		}
	}
}

// insert adds id, which is absent, to a table with room.
func (t *table) insert(id fingerprint) *slot {
	i := t.home(id)
	for !t.slots[i].free() {
		i = t.next(i)
	}
	t.used++
	t.slots[i].id = id
	return &t.slots[i]
}

// remove frees a slot and moves later ones of its run back, so that no
// tombstone is needed.
func (t *table) remove(gap int) {
	for i := t.next(gap); !t.slots[i].free(); i = t.next(i) {
		home := t.home(t.slots[i].id)
		if reachable := gap < home && home <= i || i < gap && (gap < home || home <= i); !reachable {
			t.slots[gap] = t.slots[i]
			gap = i
		}
	}
	t.slots[gap] = slot{}
	t.used--
}

// removeIf asks about every counter, some more than once.
func (t *table) removeIf(drop func(*slot) bool) {
	for i := range t.slots {
		for !t.slots[i].free() && drop(&t.slots[i]) {
			t.remove(i)
		}
	}
}

// removeKey removes all of a key's counters, showing each to dropped first.
func (t *table) removeKey(key fingerprint, dropped func(*slot)) {
	if t.used == 0 {
		return
	}
	for i := t.home(key); !t.slots[i].free(); {
		if t.slots[i].id.high == key.high {
			dropped(&t.slots[i])
			t.remove(i)
		} else {
			i = t.next(i)
		}
	}
}

func (t *table) resize(size int) {
	old := t.slots
	*t = table{slots: make([]slot, size)}
	for i := range old {
		if !old[i].free() {
			*t.insert(old[i].id) = old[i]
		}
	}
}
