package memory

import (
	"maps"
	"math/rand/v2"
	"unsafe"

	"github.com/weirlimit/weir/internal/algorithm"
)

// rank orders live state by how late it is given up.
type rank int

const (
	neverRefused rank = iota
	refused
	banned
	ranks
)

const (
	// shardOverhead is set aside for the shard itself and its scratch log.
	shardOverhead = int(unsafe.Sizeof(shard{})) + 2*algorithm.MaxHits*cellBytes
	// maxShardBytes keeps sizes within 32 bits.
	maxShardBytes = 1 << 30
	// banBytes covers a map entry at the map's lowest load, and the key's text.
	banBytes = 320
	// pageBytes is the unit in which Go allocates anything over smallBytes.
	pageBytes, smallBytes = 8 << 10, 32 << 10
)

// need is an amount of each kind of room.
type need struct{ slots, cells, bans int }

func (n need) bytes() int { return slotsFor(n.slots)*slotBytes + n.cells*cellBytes + n.bans*banBytes }

// bytes returns what the shard has allocated.
func (sh *shard) bytes() int {
	return len(sh.table.slots)*slotBytes + cap(sh.arena.cells)*cellBytes + sh.banPeak*banBytes
}

// plus returns the live state, and want besides.
func (sh *shard) plus(want need) need {
	return need{sh.table.used + want.slots, sh.arena.inUse + want.cells, len(sh.bans) + want.bans}
}

// sweep drops expired state, and shrinks a shard that is mostly empty.
func (sh *shard) sweep(now int64) {
	sh.dropExpired(now)
	if sh.plus(need{}).bytes()*4 < sh.bytes() {
		sh.reallocate(sh.plus(need{}))
	}
}

// makeRoom ensures room for want. It takes time in proportion to the shard,
// so it leaves enough spare room to make that rare.
func (sh *shard) makeRoom(want need, now int64) {
	sh.dropExpired(now)
	// Evicting goes for an eighth of the budget, but a dearer rank is touched
	// only while less than a thirty-second is free.
	for r := neverRefused; r < ranks; r++ {
		for sh.plus(want).bytes() > sh.budget-sh.budget/32 {
			if !sh.evict(r, sh.plus(want).bytes()-(sh.budget-sh.budget/8)) {
				break
			}
		}
	}
	sh.reallocate(sh.plus(want))
}

func (sh *shard) dropExpired(now int64) {
	sh.dropCounters(func(s *slot) bool { return s.expires() <= now })
	maps.DeleteFunc(sh.bans, func(_ fingerprint, ban earnedBan) bool { return ban.forget <= now })
}

func (sh *shard) dropCounters(drop func(*slot) bool) {
	sh.table.removeIf(func(s *slot) bool {
		if !drop(s) {
			return false
		}
		sh.arena.release(s)
		return true
	})
}

func (s *slot) rank() rank {
	if s.has(flagRefused) {
		return refused
	}
	return neverRefused
}

// evict drops about the given bytes of one rank, and reports whether that rank
// had any. It picks keys at random: no pattern of requests can aim it.
func (sh *shard) evict(r rank, bytes int) bool {
	var held need
	for i := range sh.table.slots {
		if s := &sh.table.slots[i]; !s.free() && s.rank() == r {
			held.slots++
			if s.has(flagBlock) {
				held.cells += cellsOf(sh.arena.header(s.second).size)
			}
		}
	}
	for _, ban := range sh.bans {
		if ban.rank(sh.latest) == r {
			held.bans++
		}
	}
	if held == (need{}) {
		return false
	}
	share, salt := float64(bytes)/float64(held.bytes()), rand.Uint64()|1
	picked := func(key fingerprint, its rank) bool {
		if its != r || float64(key.high*salt>>32) >= share*(1<<32) {
			return false
		}
		sh.evicted[r]++
		return true
	}
	sh.dropCounters(func(s *slot) bool { return picked(s.id, s.rank()) })
	maps.DeleteFunc(sh.bans, func(key fingerprint, ban earnedBan) bool { return picked(key, ban.rank(sh.latest)) })
	return true
}

// reallocate sizes the shard for live, which fits the budget, plus what spare
// room the budget allows. The table's spare of 40% keeps a counter under 64 bytes.
func (sh *shard) reallocate(live need) {
	spare := need{slots: live.slots * 2 / 5, bans: live.bans / 2}
	if live.slots > 0 {
		spare.slots += 4
	}
	if live.cells > 0 {
		// Compacting scans the table, so a large table earns more cells.
		spare.cells = live.cells + live.slots/4
	}
	if left := sh.budget - live.bytes() - slotBytes; spare.bytes() > left {
		share := float64(left) / float64(spare.bytes())
		spare = need{int(float64(spare.slots) * share), int(float64(spare.cells) * share), int(float64(spare.bans) * share)}
	}

	slots := wholePages(slotsFor(live.slots+spare.slots), slotsFor(live.slots), slotBytes)
	cells := wholePages(live.cells+spare.cells, live.cells, cellBytes)
	// What is no larger than planned and has half the planned spare can stay.
	if have := len(sh.table.slots); have > slots || have < (slots+slotsFor(live.slots))/2 {
		sh.table.resize(slots)
		sh.slotsAt.Store(uintptr(unsafe.Pointer(unsafe.SliceData(sh.table.slots))))
		sh.slotCount.Store(uintptr(slots))
	}
	if have := cap(sh.arena.cells); have > cells || have-(len(sh.arena.cells)-sh.arena.inUse) < (cells+live.cells)/2 {
		sh.arena.compact(cells, sh.table.slots)
	}
	if peak := live.bans + spare.bans; peak < sh.banPeak {
		sh.bans = maps.Collect(maps.All(sh.bans))
	}
	sh.banPeak = live.bans + spare.bans
}

// wholePages rounds a large count of elements down to what fills whole pages,
// if that keeps at least half of what it has beyond least.
func wholePages(count, least, elementBytes int) int {
	rounded := count * elementBytes / pageBytes * pageBytes / elementBytes
	if count*elementBytes > smallBytes && rounded >= (count+least)/2 {
		return rounded
	}
	return count
}
