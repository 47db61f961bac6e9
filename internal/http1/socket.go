package http1

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// socket is a net.Conn that can also be read without waiting. That lets a Conn
// wait without a buffer, with or without TLS. Where the system offers no such
// read, a brief deadline stands in for it.
type socket struct {
	net.Conn
	raw   syscall.RawConn // nil if there are no direct calls
	early []byte          // read before anything from Conn

	// While attempt runs, Read takes only what has come on fd.
	attempt   func() bool
	fd        uintptr
	awaitFunc func(uintptr) bool
	tryFunc   func(uintptr)

	// The system's deadline is armed for no later than the wanted one, and moved
	// on when it passes, which spares a timer for each request.
	wanted, armed time.Time
	stopped       atomic.Bool

	unsent   []byte
	sendFunc func(uintptr)
}

// wouldBlock is what Read returns to an attempt when nothing has come. crypto/tls
// goes on after an error that is temporary.
type wouldBlock struct{}

func (wouldBlock) Error() string   { return "nothing has come yet" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

var errStopped = errors.New("reading was stopped")

func (s *socket) init(conn net.Conn, early []byte) {
	s.Conn, s.early = conn, early
	if direct, ok := conn.(syscall.Conn); ok && hasDirectCalls {
		s.raw, _ = direct.SyscallConn() // without it the ordinary calls report the fault
	}
	s.awaitFunc = func(fd uintptr) bool { s.fd = fd; return s.attempt() }
	s.tryFunc = func(fd uintptr) { s.awaitFunc(fd) }
	s.sendFunc = func(fd uintptr) { s.unsent = s.unsent[send(fd, s.unsent):] }
}

func (s *socket) Read(p []byte) (int, error) {
	switch {
	case len(s.early) > 0:
		n := copy(p, s.early)
		if s.early = s.early[n:]; len(s.early) == 0 {
			s.early = nil
		}
		return n, nil
	case s.attempt == nil:
		return s.Conn.Read(p)
	case s.raw == nil:
		n, err := s.Conn.Read(p)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = wouldBlock{}
		}
		return n, err
	}
	switch n, errno := receive(s.fd, p); {
	case errno == syscall.EAGAIN:
		return 0, wouldBlock{}
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	default:
		return n, nil
	}
}

// await calls attempt whenever something may have come, until it returns true.
func (s *socket) await(attempt func() bool) error {
	for !s.stopped.Load() {
		var err error
		if s.attempt = attempt; s.raw != nil {
			err = s.raw.Read(s.awaitFunc)
		} else if !attempt() {
			err = os.ErrDeadlineExceeded
		}
		if s.attempt = nil; err == nil || !errors.Is(err, os.ErrDeadlineExceeded) || !s.wanted.IsZero() && !time.Now().Before(s.wanted) {
			return err
		}
		s.arm(s.wanted)
	}
	return errStopped
}

// try calls attempt once.
func (s *socket) try(attempt func() bool) (err error) {
	if s.attempt = attempt; s.raw != nil {
		err = s.raw.Control(s.tryFunc)
	} else {
		s.arm(time.Now().Add(time.Millisecond))
		attempt()
	}
	s.attempt = nil
	return err
}

func (s *socket) setDeadline(deadline time.Time) {
	if s.wanted = deadline; !deadline.IsZero() && (s.armed.IsZero() || deadline.Before(s.armed)) {
		s.arm(deadline)
	}
}

func (s *socket) arm(deadline time.Time) {
	s.armed = deadline
	_ = s.SetReadDeadline(deadline) // the read reports a closed connection
}

func (s *socket) stop() {
	s.stopped.Store(true)
	_ = s.SetReadDeadline(time.Unix(1, 0)) // as in arm
}

func (s *socket) resume() { s.stopped.Store(false) }

// Write tries one direct call, and leaves waiting and failing to the ordinary one.
func (s *socket) Write(p []byte) (int, error) {
	rest := p
	if s.raw != nil {
		s.unsent = p
		_ = s.raw.Control(s.sendFunc) // nothing was sent then
		if rest, s.unsent = s.unsent, nil; len(rest) == 0 {
			return len(p), nil
		}
	}
	n, err := s.Conn.Write(rest)
	return len(p) - len(rest) + n, err
}
