package accesslog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// Spool lets pipes be merged more than once, by copying them to temporary files
// as they are first read. The zero value is ready.
type Spool struct {
	mu     sync.Mutex // an interrupted merge may still be reading
	copies map[string]*os.File
}

// replay returns all that was read under the name, or nil the first time.
func (s *Spool) replay(name string) io.Reader {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copies[name] == nil {
		return nil
	}
	return io.NewSectionReader(s.copies[name], 0, 1<<62)
}

// record returns a reader of pipe that fills the spool.
func (s *Spool) record(name string, pipe io.Reader) (io.Reader, error) {
	if s == nil {
		return pipe, nil
	}
	file, err := os.CreateTemp("", "weir-replay-")
	if err != nil {
		return nil, fmt.Errorf("keeping a copy to read twice: %w", err)
	}
	_ = os.Remove(file.Name()) // so that not even a crash leaves it; on Windows, Close does it
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copies == nil {
		s.copies = map[string]*os.File{}
	}
	s.copies[name] = file
	return io.TeeReader(pipe, file), nil
}

// Close removes the copies.
func (s *Spool) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, file := range s.copies {
		err = errors.Join(err, file.Close())
		_ = os.Remove(file.Name())
	}
	return err
}
