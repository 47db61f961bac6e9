// Package banfile keeps a memory store's bans in a file, so that they outlive
// restarts and crashes. docs/operations.md describes the format.
//
// Processes may share a file, as the old and the new do during a restart. Each
// takes a lock and adopts the others' changes before it writes.
package banfile

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirlimit/weir/store"
	"github.com/weirlimit/weir/store/memory"
)

// Store is a memory store whose Ban and Lift return only once the change is on
// disk. Earned bans follow in the background.
type Store struct {
	*memory.Store
	path   string
	logger *slog.Logger
	fault  atomic.Pointer[error] // why the latest save failed
	stop   func()

	mu sync.Mutex
	// bestEffort lets a ban succeed unsaved, until a first save has worked.
	bestEffort bool
	// unproven calls for a write even if nothing has changed, to learn whether one works.
	unproven bool
	// The file as this process last read or wrote it; digest is zero if there was none.
	saved  ledger
	digest uint64
	stamp  stamp
	// savedVersion is the store's BanVersion at that time.
	savedVersion uint64
}

// Options configures a Store.
type Options struct {
	Path string
	// BestEffort is for a path that nobody asked for: if it cannot be written
	// the store works without it, says so, and keeps trying.
	BestEffort bool
	Logger     *slog.Logger
}

// Open restores the file's bans to inner, which it owns if it succeeds. It
// fails, leaving the file alone, if that holds anything it cannot read.
func Open(inner *memory.Store, opts Options) (*Store, error) {
	inner.StartSaving()
	s := &Store{Store: inner, path: opts.Path, logger: opts.Logger, bestEffort: opts.BestEffort, unproven: true}
	if target, err := filepath.EvalSymlinks(s.path); err == nil {
		s.path = target
	}
	// Reading needs no lock, so a file that cannot be written still gives its bans.
	err := s.pull()
	if err == nil {
		err = s.underLock(func() {})
	}
	if err != nil && (!opts.BestEffort || errors.Is(err, errUnreadable)) {
		return nil, s.describe(err)
	}
	_ = s.note(err)
	stop, stopped := make(chan struct{}), make(chan struct{})
	s.stop = sync.OnceFunc(func() {
		close(stop)
		<-stopped
	})
	go func() {
		defer close(stopped)
		s.saveUntil(stop)
	}()
	return s, nil
}

// BanFile returns the file's path, and why bans are not reaching it.
func (s *Store) BanFile() (string, error) {
	if fault := s.fault.Load(); fault != nil {
		return s.path, *fault
	}
	return s.path, nil
}

// Ban implements [store.Store]. A ban that cannot be saved is in force all the same.
func (s *Store) Ban(ctx context.Context, network netip.Prefix, d time.Duration) (ban store.Ban, err error) {
	unsaved := s.change(func() { ban, err = s.Store.Ban(ctx, network, d) })
	return ban, errors.Join(err, unsaved)
}

// BanKey implements [store.KeyBanner], as Ban does.
func (s *Store) BanKey(ctx context.Context, rule, key string, d time.Duration) (ban store.Ban, err error) {
	unsaved := s.change(func() { ban, err = s.Store.BanKey(ctx, rule, key, d) })
	return ban, errors.Join(err, unsaved)
}

// Lift implements [store.Store]. Bans are lifted even if that cannot be saved.
func (s *Store) Lift(ctx context.Context, sel store.Selector) (lifted []store.Ban, err error) {
	unsaved := s.change(func() { lifted, err = s.Store.Lift(ctx, sel) })
	return lifted, errors.Join(err, unsaved)
}

// Close saves what is unsaved, and closes the memory store.
func (s *Store) Close() error {
	s.stop()
	return s.Store.Close()
}

func (s *Store) change(edit func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit = sync.OnceFunc(edit)
	err := s.note(s.underLock(edit))
	edit() // an operator can stop a flood even when the disk is full
	if err == nil || s.bestEffort {
		return nil
	}
	return fmt.Errorf("the change is in force, but a restart would undo it: %w", err)
}

// underLock adopts the file's changes, calls edit, and writes the result.
func (s *Store) underLock(edit func()) error {
	unlock, err := lock(s.path)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.pull(); err != nil {
		return err
	}
	edit()
	return s.push()
}

func (s *Store) pull() error {
	if s.digest != 0 && s.digest == digestOf(s.path) {
		return nil
	}
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		s.digest = 0 // losing the file lifts no ban: it is written again
		return nil
	}
	if err != nil {
		return err
	}
	bans, err := decode(data)
	if err != nil {
		return err
	}
	s.adopt(bans)
	s.digest = maphash.Bytes(seed, data)
	return nil
}

func (s *Store) push() error {
	version := s.BanVersion()
	if s.digest == 0 || s.unproven || !s.saved.holdsExactly(s.Snapshot()) {
		mine := ledger{}
		bans := mine.noting(s.Snapshot())
		var digest maphash.Hash
		digest.SetSeed(seed)
		if err := replace(s.path, func(w io.Writer) error { return encode(io.MultiWriter(w, &digest), bans) }); err != nil {
			return err
		}
		s.saved, s.digest, s.unproven, s.bestEffort = mine, digest.Sum64(), false, false
	}
	s.savedVersion, s.stamp = version, stampOf(s.path)
	return nil
}

func (s *Store) describe(err error) error { return fmt.Errorf("the ban file %s: %w", s.path, err) }

// note records how a save went, and logs when saving stops or starts to work.
func (s *Store) note(err error) error {
	if err == nil {
		if s.fault.Swap(nil) != nil {
			s.logger.Info("bans are being saved again", "state_file", s.path)
		}
		return nil
	}
	s.unproven, err = true, s.describe(err)
	if s.fault.Swap(&err) == nil {
		s.logger.Error("bans are not being saved, and a restart would lose them; mend this, or set store.state_file", "error", err)
	}
	return err
}
