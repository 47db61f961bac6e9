// Package reload notices that a rules file has changed, and says what changed in it.
package reload

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/weirlimit/weir/config"
)

const (
	// settleTime is how long a file must stand unchanged, so that one which is
	// being written is not loaded in part.
	settleTime   = time.Second
	pollInterval = 200 * time.Millisecond
)

// Watcher follows a path. It polls the content, which unlike the system's
// notifications works the same for renames, swapped links and mounted volumes.
type Watcher struct {
	path    string
	handled reading
}

// reading is a file's content, or why it has none.
type reading struct{ content, fault string }

// Watch notes what path holds now. Call it before the first load, so that no
// change can fall between the two.
func Watch(path string) *Watcher { return &Watcher{path, read(path)} }

func read(path string) reading {
	// Opening a pipe would block, or take what the first load is to read.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return reading{fault: path + " is not a regular file, so it cannot be read again"}
	}
	file, err := os.Open(path)
	if err != nil {
		return reading{fault: err.Error()}
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, config.MaxSize+1))
	if err != nil {
		return reading{fault: err.Error()}
	}
	return reading{content: string(content)}
}

// Run calls load with the parsed file, or with its fault, each time it has
// changed and settled, and at once on each signal. It returns when ctx is done.
func (w *Watcher) Run(ctx context.Context, signals <-chan os.Signal, load func(*config.File, error)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	latest, since := w.handled, time.Now()
	for {
		signalled := false
		select {
		case <-ctx.Done():
			return
		case <-signals:
			signalled = true
		case <-ticker.C:
		}
		if now := read(w.path); now != latest {
			latest, since = now, time.Now()
		}
		if signalled || latest != w.handled && time.Since(since) >= settleTime {
			w.handled = latest
			load(w.parse(latest))
		}
	}
}

func (w *Watcher) parse(r reading) (*config.File, error) {
	if r.fault != "" {
		return nil, errors.New(r.fault)
	}
	return config.Parse(w.path, []byte(r.content))
}
