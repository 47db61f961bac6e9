package memory

import (
	"unsafe"

	"github.com/weirlimit/weir/internal/algorithm"
)

// arena holds the sliding logs of more than one hit, in blocks of a few sizes
// within one pointer-free slice. A block is a header cell, then its hits.
type arena struct {
	cells []algorithm.Hit
	inUse int // cells in blocks that a slot owns
	// freed holds, for each size, one more than the offset of a freed block.
	// That block's header links to the next in the same way.
	freed [len(blockHits)]uint32
}

const cellBytes = int(unsafe.Sizeof(algorithm.Hit{}))

// blockHits is how many hits a block of each size holds.
var blockHits = [...]int{4, 10, 24, 64, algorithm.ExactCount + 8, algorithm.MaxHits + 2}

// header says which of a block's cells are in use.
type header struct {
	size       uint32 // an index into blockHits
	start, end uint16
	nextFreed  uint32
}

// A header must fit in a cell.
const _ = uint(unsafe.Sizeof(algorithm.Hit{}) - unsafe.Sizeof(header{}))

func (a *arena) header(block uint32) *header { return (*header)(unsafe.Pointer(&a.cells[block])) }

// sizeFor returns the smallest size that holds count hits.
func sizeFor(count int) uint32 {
	size := uint32(0)
	for blockHits[size] < count {
		size++
	}
	return size
}

func cellsOf(size uint32) int { return 1 + blockHits[size] }

// hits returns a block's hits, with the rest of the block as spare capacity.
func (a *arena) hits(block uint32) []algorithm.Hit {
	h, base := a.header(block), int(block)+1
	return a.cells[base+int(h.start) : base+int(h.end) : base+blockHits[h.size]]
}

// keep records that the block's hits are now hits, a slice of what a.hits returned.
func (a *arena) keep(block uint32, hits []algorithm.Hit) {
	h := a.header(block)
	h.start = uint16(blockHits[h.size] - cap(hits))
	h.end = h.start + uint16(len(hits))
}

func (a *arena) hasRoomFor(size uint32) bool {
	return a.freed[size] != 0 || len(a.cells)+cellsOf(size) <= cap(a.cells)
}

// put copies hits into a new block, for which there must be room.
func (a *arena) put(size uint32, hits []algorithm.Hit) (block uint32) {
	if a.freed[size] != 0 {
		block = a.freed[size] - 1
		a.freed[size] = a.header(block).nextFreed
	} else {
		block = uint32(len(a.cells))
		a.cells = a.cells[:len(a.cells)+cellsOf(size)]
	}
	a.inUse += cellsOf(size)
	*a.header(block) = header{size: size, end: uint16(len(hits))}
	copy(a.cells[block+1:], hits)
	return block
}

// release frees the block of s, if it has one.
func (a *arena) release(s *slot) {
	if !s.has(flagBlock) {
		return
	}
	h := a.header(s.second)
	h.nextFreed, a.freed[h.size] = a.freed[h.size], s.second+1
	a.inUse -= cellsOf(h.size)
	s.stamp &^= flagBlock
}

// compact moves the blocks of slots into a new slice with room for cells.
func (a *arena) compact(cells int, slots []slot) {
	old := *a
	*a = arena{cells: make([]algorithm.Hit, 0, cells)}
	for i := range slots {
		if s := &slots[i]; s.has(flagBlock) {
			s.second = a.put(old.header(s.second).size, old.hits(s.second))
		}
	}
}
