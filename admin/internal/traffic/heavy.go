package traffic

import "slices"

// capacity is how many keys a heavyHitters holds.
const capacity = 256

// heavyHitters finds the most frequent keys of a stream in fixed memory. It is
// Space-Saving that evicts half of its keys at a time. Counts are exact until
// it overflows; after that they may be too low, but never too high, so a flood
// of strangers makes nobody look busy.
type heavyHitters[K comparable] struct {
	places  map[K]int
	entries []entry[K]
	// floor is the most that a key which is not held may have had.
	floor uint64
}

type entry[K comparable] struct {
	key   K
	count uint64
	floor uint64 // when the key came in
}

func (h *heavyHitters[K]) add(key K, weight uint64) {
	if i, held := h.places[key]; held {
		h.entries[i].count += weight
		return
	}
	if h.places == nil {
		h.places, h.entries = make(map[K]int, capacity), make([]entry[K], 0, capacity)
	}
	if len(h.entries) == capacity {
		h.evictLighterHalf()
	}
	h.places[key] = len(h.entries)
	h.entries = append(h.entries, entry[K]{key, weight, h.floor})
}

func (h *heavyHitters[K]) evictLighterHalf() {
	var ceilings [capacity]uint64
	for i := range h.entries {
		ceilings[i] = h.entries[i].count + h.entries[i].floor
	}
	slices.Sort(ceilings[:])
	h.floor = ceilings[capacity/2]
	h.entries = slices.DeleteFunc(h.entries, func(e entry[K]) bool { return e.count+e.floor <= h.floor })
	clear(h.places)
	for i := range h.entries {
		h.places[h.entries[i].key] = i
	}
}

func (h *heavyHitters[K]) reset() {
	clear(h.places)
	h.entries, h.floor = h.entries[:0], 0
}
