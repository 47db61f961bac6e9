package testenv

import (
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"testing"
	"time"
)

// Ports come from below the range that the kernel hands to outgoing
// connections, so none is taken between FreePort and the program's start.
const firstPort, portCount = 11000, 10000

// FreePort returns a TCP port of 127.0.0.1 that no other test, in this process
// or another, is given until this one ends.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		// The UDP port of the same number serves as the lock.
		lock, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = lock.Close() })
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatal("found no free port on 127.0.0.1")
	return 0
}

// FreeAddr is FreePort as "127.0.0.1:PORT".
func FreeAddr(t testing.TB) string {
	t.Helper()
	return loopback(FreePort(t))
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// ClientFrom returns a client whose connections come from a loopback address
// such as "127.0.0.2". It does not follow redirects.
func ClientFrom(t testing.TB, ip string) *http.Client {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		Missing(t, ip+" is not an address of this machine")
	}
	_ = listener.Close()
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}
	transport := &http.Transport{DialContext: dialer.DialContext, DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{
		Transport:     transport,
		Timeout:       Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Patience is how long tests wait for what should come at once. It is long
// enough for a loaded machine.
const Patience = time.Minute

// Eventually polls until holds is true, and fails the test after Patience.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
