package netset

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
)

// Table is a set of networks that never changes, made for millions of them: each
// takes under 30 bytes, and a lookup reads a few cache lines however they
// cluster. The zero value is empty.
type Table struct{ v4, v6 family }

// family holds networks in order of address, each before those inside it.
type family struct {
	entries []entry
	index   []directory // the first covers all entries
}

type entry struct {
	start  number
	parent int32 // the nearest entry that holds this one, or -1
	length uint8
}

// directory divides a run of entries by the first bits in which their starts differ.
type directory struct {
	least, greatest number
	shared, width   int
	cells           []cell // one for each value of those bits, and one that ends the last
}

type cell struct {
	first int32 // in entries
	finer int32 // in index, if the cell has a directory of its own
}

// scanned is the longest run of entries that needs no directory.
const scanned = 16

// number is an address, with its first bit at the top.
type number struct{ high, low uint64 }

func numberOf(addr netip.Addr) number {
	b := addr.As16()
	if addr.Is4() {
		return number{high: uint64(binary.BigEndian.Uint32(b[12:])) << 32}
	}
	return number{binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])}
}

func (n number) less(m number) bool { return n.high < m.high || n.high == m.high && n.low < m.low }

// shared returns how many leading bits n and m have in common.
func (n number) shared(m number) int {
	if n.high != m.high {
		return bits.LeadingZeros64(n.high ^ m.high)
	}
	return 64 + bits.LeadingZeros64(n.low^m.low)
}

func (d *directory) cellOf(n number) uint64 {
	if d.shared >= 64 {
		return n.low << (d.shared - 64) >> (64 - d.width)
	}
	return (n.high<<d.shared | n.low>>(64-d.shared)) >> (64 - d.width)
}

// Len returns the number of distinct networks.
func (t *Table) Len() int { return len(t.v4.entries) + len(t.v6.entries) }

// Longest returns the length of the longest prefix that holds addr, or -1.
func (t *Table) Longest(addr netip.Addr) int {
	f := &t.v6
	if addr.Is4() {
		f = &t.v4
	} else if !addr.IsValid() {
		return -1
	}
	n := numberOf(addr)
	for i := f.lastUpTo(n); i >= 0; i = f.entries[i].parent {
		if e := &f.entries[i]; e.start.shared(n) >= int(e.length) {
			return int(e.length)
		}
	}
	return -1
}

// lastUpTo returns the last entry that starts at or before n, or -1.
func (f *family) lastUpTo(n number) int32 {
	from, to := int32(0), int32(len(f.entries))
	for next, more := int32(0), len(f.index) > 0; more; more = next > 0 {
		d := &f.index[next]
		if n.less(d.least) {
			return from - 1
		} else if !n.less(d.greatest) {
			return to - 1
		}
		c := d.cellOf(n)
		from, to, next = d.cells[c].first, d.cells[c+1].first, d.cells[c].finer
	}
	for from < to && !n.less(f.entries[from].start) {
		from++
	}
	return from - 1
}

// Builder gathers the networks of a Table. The zero value is ready.
type Builder struct {
	v4, v6 [][]entry // in pieces, since a slice that grows leaves five times its size behind
}

// Add adds a masked network.
func (b *Builder) Add(network netip.Prefix) {
	const piece = 1024
	pieces := &b.v6
	if network.Addr().Is4() {
		pieces = &b.v4
	}
	if n := len(*pieces); n == 0 || len((*pieces)[n-1]) == piece {
		*pieces = append(*pieces, make([]entry, 0, piece))
	}
	last := &(*pieces)[len(*pieces)-1]
	*last = append(*last, entry{start: numberOf(network.Addr()), length: uint8(network.Bits())})
}

// Table returns the networks that were added.
func (b *Builder) Table() *Table {
	return &Table{newFamily(slices.Concat(b.v4...)), newFamily(slices.Concat(b.v6...))}
}

func newFamily(entries []entry) family {
	slices.SortFunc(entries, func(a, b entry) int {
		if a.start.high != b.start.high {
			return cmp.Compare(a.start.high, b.start.high)
		}
		return cmp.Or(cmp.Compare(a.start.low, b.start.low), cmp.Compare(a.length, b.length))
	})
	entries = slices.Compact(entries)
	for i := range entries {
		parent := int32(i - 1)
		for parent >= 0 && entries[parent].start.shared(entries[i].start) < int(entries[parent].length) {
			parent = entries[parent].parent
		}
		entries[i].parent = parent
	}
	f := family{entries: entries}
	f.addDirectory(0, int32(len(entries)))
	return f
}

// addDirectory returns the place in f.index of a directory for a run of entries,
// or zero if they need none.
func (f *family) addDirectory(from, to int32) int32 {
	if to-from <= scanned || f.entries[from].start == f.entries[to-1].start {
		return 0
	}
	d := directory{least: f.entries[from].start, greatest: f.entries[to-1].start}
	d.shared, d.width = d.least.shared(d.greatest), bits.Len32(uint32(to-from))-2 // 2 to 4 entries a cell
	d.cells = make([]cell, 1<<d.width+1)
	place := int32(len(f.index))
	f.index = append(f.index, d)
	for c := range d.cells {
		first := from
		for from < to && d.cellOf(f.entries[from].start) == uint64(c) {
			from++
		}
		d.cells[c] = cell{first, f.addDirectory(first, from)}
	}
	return place
}
