//go:build !unix

package http1

import "syscall"

const hasDirectCalls = false

func receive(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.EINVAL }

func send(uintptr, []byte) int { return 0 }
