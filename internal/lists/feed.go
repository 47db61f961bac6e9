// Package lists keeps named lists of networks up to date from files and URLs.
// A list is replaced only by a whole, good one, of which a copy is kept on disk
// for a start at which the source fails.
package lists

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirlimit/weir/internal/netset"
)

const (
	// A file is read once it has stood unchanged from one poll to the next, so
	// that one which is being written is not taken in part.
	pollInterval = time.Second
	// A failed fetch is tried again after a pause that doubles between these.
	firstRetry, lastRetry = 2 * time.Second, 30 * time.Minute
	// startPatience is how long a start waits for a list of which there is no copy.
	startPatience = 10 * time.Second
)

// Feed keeps one list up to date.
type Feed struct {
	Source Source
	List   netset.List

	copyPath string // empty if there is no folder for it
	logger   *slog.Logger
	status   atomic.Pointer[Status]

	ready chan struct{} // closed once the list has content, or has failed to get any
	stop  func()
}

// Status says how a list stands.
type Status struct {
	Ranges  int
	Updated time.Time // when its content came from the source
	Err     error     // why the last reading failed, if it did
}

// NewFeed returns an empty list that will keep its copy in folder. It does no I/O.
func NewFeed(name string, source Source, folder string, logger *slog.Logger) *Feed {
	f := &Feed{Source: source, logger: logger.With("list", name), ready: make(chan struct{}), stop: func() {}}
	if folder != "" {
		f.copyPath = filepath.Join(folder, source.copyName())
	}
	f.status.Store(new(Status))
	return f
}

// Start follows the source until Close.
func (f *Feed) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	follow := f.followURL
	if f.Source.File != "" {
		follow = f.followFile
	}
	var running sync.WaitGroup
	running.Go(func() { follow(ctx, sync.OnceFunc(func() { close(f.ready) })) })
	f.stop = func() { cancel(); running.Wait() }
}

// Close stops following the source. The list keeps its content.
func (f *Feed) Close() { f.stop() }

// Status returns how the list stands now.
func (f *Feed) Status() Status { return *f.status.Load() }

// Await waits for the first reading after Start, and says why if the list is still empty.
func (f *Feed) Await() error {
	var impatience <-chan time.Time
	if f.Source.URL != "" {
		impatience = time.After(startPatience)
	}
	select {
	case <-f.ready:
	case <-impatience:
		return fmt.Errorf("the server did not send it within %v", startPatience)
	}
	if status := f.Status(); status.Ranges == 0 {
		return status.Err
	}
	return nil
}

func (f *Feed) followFile(ctx context.Context, ready func()) {
	read := stampOf(f.Source.File)
	if err := f.update(ctx); err != nil {
		f.restore()
		f.failed(err)
	}
	ready()
	for previous := read; sleep(ctx, pollInterval); {
		now := stampOf(f.Source.File)
		if now.same(previous) && !now.same(read) {
			read = now
			f.failed(f.update(ctx))
		}
		previous = now
	}
}

func (f *Feed) followURL(ctx context.Context, ready func()) {
	var pause time.Duration
	if f.restore() {
		pause = min(time.Until(f.Status().Updated.Add(f.Source.Refresh)), f.Source.Refresh)
		ready()
	}
	defer ready()
	for retry := firstRetry; sleep(ctx, pause); ready() {
		if err := f.update(ctx); err == nil {
			pause, retry = f.Source.Refresh, firstRetry
		} else if ctx.Err() == nil {
			f.failed(err)
			pause, retry = min(retry, f.Source.Refresh), min(2*retry, lastRetry)
		}
	}
}

// update replaces the list and its copy with what the source holds, if that is good.
func (f *Feed) update(ctx context.Context) error {
	source, err := f.Source.open(ctx)
	if err != nil {
		return err
	}
	defer source.Close()
	draft := newDraft(f.copyPath)
	defer draft.discard()
	table, err := Read(io.TeeReader(source, draft))
	if err != nil {
		return err
	}
	if err := draft.saveAs(f.copyPath); err != nil {
		f.logger.Warn("cannot keep a copy of the list for the next start", "error", err)
	}
	f.replace(table, time.Now())
	f.logger.Info("list loaded", "ranges", table.Len())
	return nil
}

// restore fills the list from its copy, if there is a good one.
func (f *Feed) restore() bool {
	file, err := os.Open(f.copyPath)
	if err != nil {
		return false
	}
	defer file.Close()
	info, statErr := file.Stat()
	table, err := Read(file)
	if err != nil || statErr != nil {
		return false
	}
	f.replace(table, info.ModTime())
	return true
}

func (f *Feed) replace(table *netset.Table, updated time.Time) {
	f.List.Replace(table)
	f.status.Store(&Status{Ranges: table.Len(), Updated: updated})
}

// failed reports err, unless it is nil.
func (f *Feed) failed(err error) {
	if err == nil {
		return
	}
	status := f.Status()
	status.Err = err
	if status.Ranges > 0 {
		f.logger.Warn("cannot read the list; its last good copy stays in use", "error", err, "ranges", status.Ranges, "from", status.Updated.Format(time.RFC3339))
	} else if f.Source.URL != "" {
		f.logger.Error("cannot fetch the list; it is empty until a retry succeeds", "error", err)
	}
	f.status.Store(&status)
}

// stamp tells cheaply that a file has changed, been replaced or gone.
type stamp struct{ info os.FileInfo }

func stampOf(path string) stamp {
	info, _ := os.Stat(path)
	return stamp{info}
}

func (s stamp) same(other stamp) bool {
	a, b := s.info, other.info
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// sleep reports whether ctx lasted for d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
