package http1

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hasDirectCalls = true

// These calls never wait, so the scheduler need not hear of them. It would hand
// the thread's work to another while the kernel delivers a packet.

func receive(fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), 0, 0, 0)
	return int(n), errno
}

// send returns how much of p was sent.
func send(fd uintptr, p []byte) int {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}
