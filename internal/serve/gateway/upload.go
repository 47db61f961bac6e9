package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

// discardTime is how long the server may spend on the unwanted rest of a body.
const discardTime = 5 * time.Second

// upload is a request's body on its way to the application. The transport
// reads it on a goroutine of its own, perhaps while the answer comes back.
type upload struct {
	exchange *exchange
	reading  sync.Mutex  // held throughout a Read
	complete atomic.Bool // read to its end
	broken   atomic.Bool // the client left, stalled or sent a bad chunk
	conn     atomic.Pointer[appConn]
}

// newUpload returns the body of x's request, and the context to send it under.
func newUpload(x *exchange) (*upload, context.Context) {
	u := &upload{exchange: x}
	_ = x.reply.control.EnableFullDuplex() // HTTP/2 is so already
	if !x.holdsSlot {
		return u, x.ctx
	}
	return u, httptrace.WithClientTrace(x.ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { u.conn.Store(unshared(info.Conn)) },
	})
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if u.complete.Load() {
		return 0, io.EOF
	}
	if !u.awaitClient() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.exchange.in.Body.Read(p)
	u.complete.Store(errors.Is(err, io.EOF))
	u.awaitApplication()
	if err != nil && !u.complete.Load() {
		u.broken.Store(true)
		if u.exchange.holdsSlot {
			u.outwaitApplication()
		}
	}
	return n, err
}

// Close leaves the body to the server.
func (*upload) Close() error { return nil }

// awaitClient moves the clock from the application to the client. Once the
// answer has begun neither is timed, since a two-way stream may rest for long.
func (u *upload) awaitClient() bool {
	x := u.exchange
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.ended && !x.answered.Load() {
		x.watchdog.Stop()
		u.setDeadline(time.Now().Add(x.gateway.clientTimeout))
	}
	return !x.ended
}

func (u *upload) awaitApplication() {
	x := u.exchange
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.ended && !x.answered.Load() {
		x.watchdog.Reset(x.gateway.timeout)
		u.setDeadline(time.Time{})
	}
}

func (u *upload) answeredLocked() {
	if u.complete.Load() {
		return
	}
	u.setDeadline(time.Time{})
	if x := u.exchange; x.in.ProtoMajor == 1 {
		// The rest of the body may never be read.
		x.reply.client.Header().Set("Connection", "close")
	}
}

// outwaitApplication keeps a broken upload from the transport, which would drop
// the request at once, until the application is done with it. Closing only our
// half of the connection tells it that no more of the body will come.
func (u *upload) outwaitApplication() {
	u.exchange.boundTheRest()
	var closed <-chan struct{}
	if conn := u.conn.Load(); conn != nil {
		_ = conn.CloseWrite() // if that fails the connection is closing anyway
		closed = conn.closed
	}
	select {
	case <-closed:
	case <-u.exchange.ctx.Done():
	}
}

// stop interrupts a Read and waits for it, since a body must not be touched
// once its handler has returned.
func (u *upload) stop() {
	if u.complete.Load() {
		return
	}
	if !u.reading.TryLock() {
		u.setDeadline(time.Unix(1, 0))
		u.reading.Lock()
	}
	defer u.reading.Unlock()
	u.setDeadline(time.Now().Add(discardTime))
}

func (u *upload) setDeadline(deadline time.Time) {
	_ = u.exchange.reply.control.SetReadDeadline(deadline) // fails only on a closed connection
}
