//go:build (amd64 || arm64) && gc && !purego

package memory

// prefetch asks the processor to fetch an address for writing, and does not
// wait. Any value is safe: the address is a hint, and is never read.
func prefetch(address uintptr)
