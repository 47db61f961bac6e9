//go:build unix

package listen

import (
	"math"
	"syscall"
)

func processLimits() (descriptors, memory uint64) {
	return softLimit(syscall.RLIMIT_NOFILE), softLimit(syscall.RLIMIT_DATA)
}

func softLimit(resource int) uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(resource, &limit) != nil {
		return math.MaxUint64
	}
	return uint64(limit.Cur) //nolint:unconvert // it is signed on some systems
}
