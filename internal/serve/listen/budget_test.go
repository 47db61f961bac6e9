package listen_test

import (
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/weirlimit/weir/internal/serve/listen"
)

// scarce leaves room for 80 clients.
var scarce = listen.Limits{Descriptors: 256, Memory: 1 << 30}

func many(n int, open func() net.Conn) (conns []net.Conn) {
	for range n {
		conns = append(conns, open())
	}
	return conns
}

func alive(conns ...net.Conn) (n int) {
	for _, conn := range conns {
		if try(conn, "/") != "closed" {
			n++
		}
	}
	return n
}

func TestWhoIsShedFirst(t *testing.T) {
	t.Parallel()
	addr, _, _ := serveWithin(t, scarce, listen.Listener{Front: site, Trusted: func(peer netip.Addr) bool { return peer.String() == "127.0.0.2" }}, 0)
	idle := func(from, path string) func() net.Conn {
		return func() net.Conn { return ask(t, dial(t, from, addr), path) }
	}
	proxy, polite := many(50, idle("127.0.0.2", "/")), many(3, idle("127.0.0.3", "/"))
	refused, socket := many(2, idle("127.0.0.4", "/refuse")), upgrade(t, dial(t, "127.0.0.5", addr))
	heavy := many(200, func() net.Conn { return dial(t, "127.0.0.5", addr) })
	polite = append(polite, idle("127.0.0.3", "/")())

	if proxy, polite, refused, heavy := alive(proxy...), alive(polite...), alive(refused...), alive(heavy...); proxy != 50 || polite != 4 || refused != 0 || heavy > 80-55 {
		t.Errorf("left open: %d of the proxy's 50, %d of 4 polite, %d refused, %d of the heavy holder's", proxy, polite, refused, heavy)
	}
	io.WriteString(socket, "in use")
	expect(t, socket, "in use")
}

func TestOneClientCannotKeepAllConnectionsBusy(t *testing.T) {
	t.Parallel()
	addr, _, _ := serveWithin(t, scarce, listen.Listener{Front: site}, 0)
	socket := upgrade(t, dial(t, "127.0.0.3", addr))
	for range 120 {
		conn := dial(t, "127.0.0.2", addr)
		io.WriteString(conn, "GET /upgrade HTTP/1.1\r\nHost: a\r\n\r\n")
		_, _ = conn.Read(make([]byte, 1)) // or it was shed
	}
	ask(t, dial(t, "127.0.0.3", addr), "/")
	io.WriteString(socket, "in use")
	expect(t, socket, "in use")
}
