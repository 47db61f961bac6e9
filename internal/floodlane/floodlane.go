// Package floodlane refuses a flood for less than net/http spends on a request.
//
// After a run of refusals it takes a plain HTTP/1.1 connection from the server,
// and answers on it for as long as the requests are simple and are refused.
// It never admits one: anything else goes back to the server, unread.
package floodlane

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// runLength is how many refusals in turn make a flood.
const runLength = 8

// Guard is what decides. A *weir.Limiter is one.
type Guard interface {
	// Handler refuses a request or passes it to next.
	Handler(next http.Handler) http.Handler
	// Refuse answers a request that Handler would refuse, and leaves any other alone.
	Refuse(http.ResponseWriter, *http.Request) bool
}

// Lane holds the connections that flood. It is also the listener on which the
// server must accept them again; closing it closes those that it holds.
type Lane struct {
	guard       Guard
	addr        net.Addr
	idleTimeout time.Duration
	returned    chan net.Conn
	open        context.Context
	close       context.CancelFunc
}

// New returns a lane for the server at addr. The server's ConnContext must be
// [ConnContext], and its handler that of [Lane.Handler].
func New(guard Guard, addr net.Addr, idleTimeout time.Duration) *Lane {
	l := &Lane{guard: guard, addr: addr, idleTimeout: idleTimeout, returned: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	return l
}

type runKey struct{}

// ConnContext gives a connection its count of refusals in turn.
func ConnContext(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, runKey{}, new(int))
}

// runOf returns nil for a connection that the lane cannot take. Any other
// carries one request at a time, so the count needs no lock.
func runOf(r *http.Request) *int {
	if r.ProtoMajor != 1 || r.TLS != nil {
		return nil
	}
	return r.Context().Value(runKey{}).(*int)
}

// Handler returns next behind the guard.
func (l *Lane) Handler(next http.Handler) http.Handler {
	guarded := l.guard.Handler(endsRun{next})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if run := runOf(r); run != nil {
			if *run++; *run > runLength && isSimple(r) && l.take(w, r) {
				return
			}
		}
		guarded.ServeHTTP(w, r)
	})
}

// endsRun is what an admitted request reaches.
type endsRun struct{ next http.Handler }

func (e endsRun) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if run := runOf(r); run != nil {
		*run = 0
	}
	e.next.ServeHTTP(w, r)
}

// KeepsHeaders passes on what next promises the guard.
func (e endsRun) KeepsHeaders() bool {
	keeper, ok := e.next.(interface{ KeepsHeaders() bool })
	return ok && keeper.KeepsHeaders()
}

// isSimple reports whether r ends with its headers and leaves the connection open.
func isSimple(r *http.Request) bool {
	return r.ProtoMajor == 1 && r.ProtoMinor == 1 && r.ContentLength == 0 && !r.Close && r.Host != "" &&
		(r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodPost) && r.Header["Expect"] == nil
}

// take serves the connection of r, if r is refused, until the flood is over.
func (l *Lane) take(w http.ResponseWriter, r *http.Request) bool {
	f := newFlood(l.guard, r.RemoteAddr, l.idleTimeout)
	if !f.refuse(r) {
		return false
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	unread, _ := buffered.Peek(buffered.Reader.Buffered())
	if again, ok := conn.(*returnedConn); ok {
		conn, unread = again.Conn, slices.Concat(unread, again.unread)
	}
	closeConn := sync.OnceFunc(func() { _ = conn.Close() })
	keep := context.AfterFunc(l.open, closeConn)
	unread, err = f.serve(conn, unread)
	if keep(); err == nil {
		select {
		case l.returned <- &returnedConn{conn, unread}:
			return true
		case <-l.open.Done():
		}
	}
	closeConn()
	return true
}

// Accept returns a connection whose next request is for the server.
func (l *Lane) Accept() (net.Conn, error) {
	select {
	case conn := <-l.returned:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

// Addr returns the server's address.
func (l *Lane) Addr() net.Addr { return l.addr }

// Close closes the connections in the lane.
func (l *Lane) Close() error {
	l.close()
	return nil
}

// returnedConn is a connection and what the lane read from it but did not answer.
type returnedConn struct {
	net.Conn
	unread []byte
}

func (c *returnedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// CloseWrite lets the server end an answer gracefully before it closes.
func (c *returnedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
