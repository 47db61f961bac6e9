package cli

import (
	"os"
	"runtime/debug"
)

// tuneCollector lets the heap grow by half, and 24 MB, between collections for
// as long as the ballast is kept alive, unless the environment says otherwise.
// Go's own pace collects many times a second under a small heap, and doubles a
// heap that max_memory has filled. The ballast is never touched, so it takes no
// resident memory.
func tuneCollector() (ballast []byte) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	debug.SetGCPercent(50)
	return make([]byte, 48<<20)
}
