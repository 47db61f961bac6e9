//go:build unix

package gateway

import (
	"errors"
	"syscall"
)

const canPeek = true

// quietCheck returns a function that reports, without waiting, whether conn is
// open with nothing to read. If not, the connection is of no further use.
func quietCheck(conn syscall.Conn) func() bool {
	raw, err := conn.SyscallConn()
	var quiet bool
	var scratch [1]byte
	try := func(fd uintptr) {
		_, err := syscall.Read(int(fd), scratch[:])
		quiet = errors.Is(err, syscall.EAGAIN)
	}
	return func() bool { return err == nil && raw.Control(try) == nil && quiet }
}
