package bench

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"runtime/debug"
	"sync"
	"testing"
)

// serveBareProxy runs the standard reverse proxy with no limiter, tuned with
// pooled buffers and connections and a lazy collector.
func serveBareProxy(b *testing.B, listen, app string) {
	debug.FreeOSMemory()
	percent := debug.SetGCPercent(800)
	upstream, transport := &url.URL{Scheme: "http", Host: app}, &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(upstream); r.SetXForwarded() },
		Transport:  transport,
		BufferPool: &bufferPool{sync.Pool{New: func() any { return new(buffer) }}},
		ErrorLog:   log.New(io.Discard, "", 0), // wrk hangs up at the end
	}}
	socket, err := net.Listen("tcp", listen)
	if err != nil {
		b.Fatal(err)
	}
	go func() { _ = server.Serve(socket) }() // ends with ErrServerClosed
	b.Cleanup(func() {
		_ = server.Close()
		transport.CloseIdleConnections()
		debug.SetGCPercent(percent)
	})
}

type buffer [32 << 10]byte

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*buffer)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*buffer)(b)) }
