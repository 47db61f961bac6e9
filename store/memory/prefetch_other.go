//go:build !(amd64 || arm64) || !gc || purego

package memory

func prefetch(_, _, _ uintptr) {}
