package traffic

import "slices"

// How many names a heavyHitters holds: for a table, and for one rule's keys.
const (
	capacity     = 256
	keysCapacity = 64
)

// heavyHitters finds the most frequent names of a stream in fixed memory. It is
// Space-Saving that evicts half of its names at a time. Counts are exact until
// it overflows; after that they may be too low, but never too high, so a flood
// of strangers makes nobody look busy.
type heavyHitters struct {
	places  map[label]int
	entries []entry
	// floor is the most that a name which is not held may have had.
	floor uint64
}

type entry struct {
	name  label
	count uint64
	floor uint64 // when the name came in
}

func (h *heavyHitters) add(name *label, weight uint64, most int) {
	if i, held := h.places[*name]; held {
		h.entries[i].count += weight
		return
	}
	if h.places == nil {
		h.places = map[label]int{}
	}
	if len(h.entries) == most {
		h.evictLighterHalf()
	}
	h.places[*name] = len(h.entries)
	h.entries = append(h.entries, entry{*name, weight, h.floor})
}

func (h *heavyHitters) evictLighterHalf() {
	var room [capacity]uint64
	ceilings := room[:len(h.entries)]
	for i := range h.entries {
		ceilings[i] = h.entries[i].count + h.entries[i].floor
	}
	slices.Sort(ceilings)
	h.floor = ceilings[len(ceilings)/2]
	h.entries = slices.DeleteFunc(h.entries, func(e entry) bool { return e.count+e.floor <= h.floor })
	clear(h.places)
	for i := range h.entries {
		h.places[h.entries[i].name] = i
	}
}

// copy returns the entries, and forgets them if the period has ended.
func (h *heavyHitters) copy(ended bool) heavyHitters {
	copied := heavyHitters{entries: slices.Clone(h.entries), floor: h.floor}
	if ended {
		clear(h.places)
		h.entries, h.floor = h.entries[:0], 0
	}
	return copied
}
