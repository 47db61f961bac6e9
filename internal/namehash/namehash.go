// Package namehash places rule names in a small array that stands before a map,
// where hashing a whole name would be a large part of a decision's time.
package namehash

// Slot returns where name may be in an array of 256. Names can share a slot,
// so the caller compares the name and otherwise falls back to its map.
func Slot(name string) uint8 {
	if name == "" {
		return 0
	}
	return uint8(len(name))*61 + name[0]*17 + name[len(name)/2]*11 + name[len(name)-1]
}
