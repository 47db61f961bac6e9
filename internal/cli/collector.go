package cli

import (
	"os"
	"runtime/debug"
)

// ballast is never touched, so it takes no resident memory.
var ballast []byte

// tuneCollector lets the heap grow by half, and 24 MB, between collections, unless
// the environment says otherwise. Go's own pace collects many times a second
// under a small heap, and doubles a heap that max_memory has filled.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 48<<20)
		debug.SetGCPercent(50)
	}
}
