//go:build !unix

package gateway

import "syscall"

// canPeek is false, so all requests go through http.Transport.
const canPeek = false

func quietCheck(syscall.Conn) func() bool { return func() bool { return false } }
