package gateway

import (
	"bufio"
	"maps"
	"net"
	"net/http"
	"time"
)

// reply is the http.ResponseWriter that ReverseProxy writes to.
type reply struct {
	exchange *exchange
	client   http.ResponseWriter
	control  http.ResponseController

	// interim takes the headers of 1xx responses. ReverseProxy clears them
	// afterwards, which must not cost the final response its RateLimit fields.
	interim  http.Header
	unsent   int64 // of a body whose length is known
	streamed bool  // something has been flushed
}

// prepare is told of the final response before it is written.
func (r *reply) prepare(response *http.Response) {
	r.unsent = response.ContentLength
	if _, ok := response.Header["Content-Type"]; !ok {
		r.client.Header()["Content-Type"] = nil // or the server would guess one
	}
}

func (r *reply) Header() http.Header {
	if r.exchange.answered.Load() {
		return r.client.Header()
	}
	if r.interim == nil {
		r.interim = http.Header{}
	}
	return r.interim
}

func (r *reply) WriteHeader(status int) {
	if status >= http.StatusOK {
		r.client.WriteHeader(status)
		return
	}
	// Under the lock, since a failing RoundTrip may return meanwhile.
	r.exchange.mu.Lock()
	defer r.exchange.mu.Unlock()
	if !r.exchange.in.ProtoAtLeast(1, 1) {
		return
	}
	header := r.client.Header()
	final := maps.Clone(header)
	clear(header)
	maps.Copy(header, r.interim)
	r.client.WriteHeader(status)
	clear(header)
	maps.Copy(header, final)
}

func (r *reply) Write(p []byte) (int, error) {
	r.startClock()
	n, err := r.client.Write(p)
	r.stopClock()
	// ReverseProxy flushes only bodies of unknown length.
	if r.unsent -= int64(n); r.unsent > 0 && err == nil {
		err = r.FlushError()
	}
	return n, err
}

func (r *reply) FlushError() error {
	r.streamed = true
	r.startClock()
	defer r.stopClock()
	return r.control.Flush()
}

func (r *reply) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return r.control.Hijack()
}

// end gives the client time to take the end of a stream that has been resting.
func (r *reply) end() {
	if r.streamed {
		r.startClock()
	}
}

// startClock bounds the time for which a client that does not read can hold up a write.
func (r *reply) startClock() {
	_ = r.control.SetWriteDeadline(time.Now().Add(r.exchange.gateway.clientTimeout)) // the write reports a closed connection
}

// stopClock is for HTTP/2, whose deadline ends a stream even between writes.
func (r *reply) stopClock() {
	if r.exchange.in.ProtoMajor > 1 {
		_ = r.control.SetWriteDeadline(time.Time{}) // as above
	}
}
