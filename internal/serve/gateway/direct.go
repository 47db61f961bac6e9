package gateway

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"sync"
	"time"
)

// maxResponseHeaderBytes is net/http's own bound.
const maxResponseHeaderBytes = 10 << 20

// direct sends plain HTTP/1.1 reads, the bulk of most traffic, on the caller's
// goroutine. http.Transport hands each request to two more, so that it can
// write a body while it reads the answer, and that is much of its cost.
type direct struct {
	dial dialFunc

	mu      sync.Mutex
	idle    []*directConn // the most recently used last
	sweeper *time.Timer   // nil while nothing is idle
}

// suitsDirect reports whether r is all header, and may be sent a second time.
func suitsDirect(r *http.Request) bool {
	return canPeek && r.URL.Scheme == "http" && r.Body == nil && r.Header["Upgrade"] == nil &&
		(r.Method == http.MethodGet || r.Method == http.MethodHead)
}

func (d *direct) RoundTrip(r *http.Request) (*http.Response, error) {
	if conn := d.takeIdle(); conn != nil {
		// The application may have been closing the connection just as r went out.
		if response, err := conn.roundTrip(r); err == nil || conn.heard || r.Context().Err() != nil {
			return response, err
		}
	}
	socket, err := d.dial(r.Context(), "tcp", net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80")))
	if err != nil {
		return nil, err
	}
	conn := &directConn{pool: d, socket: socket.(*appConn)}
	conn.isQuiet = quietCheck(conn.socket)
	conn.abort = func() { _ = socket.Close() }
	conn.limit.R = socket
	conn.reader, conn.writer = bufio.NewReader(&conn.limit), bufio.NewWriter(conn.socket.TCPConn) // nobody reads while it writes
	return conn.roundTrip(r)
}

// takeIdle passes over connections that the application has closed, or on which
// it has sent something that would be taken for the next client's answer.
func (d *direct) takeIdle() *directConn {
	for {
		d.mu.Lock()
		if len(d.idle) == 0 {
			d.mu.Unlock()
			return nil
		}
		conn := d.idle[len(d.idle)-1]
		d.idle = slices.Delete(d.idle, len(d.idle)-1, len(d.idle))
		d.mu.Unlock()
		if conn.reader.Buffered() == 0 && conn.isQuiet() {
			return conn
		}
		conn.abort()
	}
}

func (d *direct) putIdle(conn *directConn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.idle) == maxIdleConns {
		conn.abort()
		return
	}
	conn.idleSweeps, d.idle = 0, append(d.idle, conn)
	if d.sweeper == nil {
		d.sweeper = time.AfterFunc(sweepInterval, d.sweep)
	}
}

const sweepInterval = time.Second

// sweep closes the connections that have been idle for long or are of no more use.
func (d *direct) sweep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.idle = slices.DeleteFunc(d.idle, func(conn *directConn) bool {
		if conn.idleSweeps++; conn.idleSweeps <= int(idleTimeout/sweepInterval) && conn.isQuiet() {
			return false
		}
		conn.abort()
		return true
	})
	if d.sweeper = nil; len(d.idle) > 0 {
		d.sweeper = time.AfterFunc(sweepInterval, d.sweep)
	}
}

func (d *direct) CloseIdleConnections() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conn := range d.idle {
		conn.abort()
	}
	d.idle = nil
}

// directConn is a connection of a direct, in use by at most one request.
type directConn struct {
	pool       *direct
	socket     *appConn
	isQuiet    func() bool
	abort      func()
	limit      io.LimitedReader // between socket and reader
	reader     *bufio.Reader
	writer     *bufio.Writer
	heard      bool // some of the current request's answer has come
	idleSweeps int
}

func (c *directConn) roundTrip(r *http.Request) (*http.Response, error) {
	keep := context.AfterFunc(r.Context(), c.abort)
	c.heard, c.limit.N = false, maxResponseHeaderBytes
	response, err := c.ask(r)
	if err != nil {
		keep()
		c.abort()
		return nil, cmp.Or(r.Context().Err(), err)
	}
	c.limit.N = math.MaxInt64
	response.Body = &directBody{conn: c, response: response, body: response.Body, keep: keep, ctx: r.Context()}
	return response, nil
}

func (c *directConn) ask(r *http.Request) (*http.Response, error) {
	if err := cmp.Or(r.Write(c.writer), c.writer.Flush()); err != nil {
		return nil, err
	}
	if _, err := c.reader.Peek(1); err != nil {
		return nil, err
	}
	for c.heard = true; ; {
		response, err := http.ReadResponse(c.reader, r)
		switch {
		case err != nil || response.StatusCode >= http.StatusOK:
			return response, err
		case response.StatusCode < http.StatusContinue || response.StatusCode == http.StatusSwitchingProtocols:
			return nil, errStatus
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(response.StatusCode, textproto.MIMEHeader(response.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// directBody gives its connection back if it was read to its end.
type directBody struct {
	conn     *directConn // nil once closed
	response *http.Response
	body     io.Reader
	ctx      context.Context
	keep     func() bool // stops ctx from aborting the connection, unless it has
	complete bool
}

func (b *directBody) Read(p []byte) (int, error) {
	if b.conn == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.body.Read(p)
	if b.complete = errors.Is(err, io.EOF); err != nil && !b.complete {
		err = cmp.Or(b.ctx.Err(), err)
	}
	return n, err
}

func (b *directBody) Close() error {
	switch conn := b.conn; {
	case conn == nil:
	case b.keep() && b.complete && !b.response.Close:
		conn.pool.putIdle(conn)
	default:
		conn.abort()
	}
	b.conn = nil
	return nil
}
