//go:build !unix

package listen

import "math"

func processLimits() (descriptors, memory uint64) { return math.MaxUint64, math.MaxUint64 }
