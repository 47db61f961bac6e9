package banfile

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

const lockPatience = 10 * time.Second

// lock keeps other processes from changing the file until unlock is called.
func lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	held := flock.New(path + ".lock")
	if _, err = held.TryLockContext(ctx, 5*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("another process has held %s for %v", held.Path(), lockPatience)
	}
	return func() { _ = held.Close() }, err
}

// replace gives the file new content, all or nothing, and returns once that
// would outlast a power cut. The caller holds the lock, so the draft can have
// a fixed name and crashes leave no litter.
func replace(path string, write func(io.Writer) error) error {
	draft := path + ".new"
	_ = os.Remove(draft) // O_EXCL reports one that is in the way
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no such call
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

// digestOf hashes a file without holding it in memory. It returns zero if it cannot.
func digestOf(path string) uint64 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	var digest maphash.Hash
	digest.SetSeed(seed)
	if _, err := io.Copy(&digest, file); err != nil {
		return 0
	}
	return digest.Sum64()
}

// stamp tells cheaply that a file has been replaced, or is gone.
type stamp struct{ size, modified int64 }

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	return stamp{info.Size(), info.ModTime().UnixNano()}
}
