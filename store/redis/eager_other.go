//go:build !unix

package redis

import "net"

func eager(opened net.Conn) net.Conn { return opened }
