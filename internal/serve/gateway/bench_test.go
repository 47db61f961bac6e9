package gateway

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/weirlimit/weir"
)

// BenchmarkProxy sets the gateway, limiter included, beside a bare ReverseProxy
// with pooled buffers and connections. The client's and the application's work
// is in both figures.
func BenchmarkProxy(b *testing.B) {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "hello") }))
	defer app.Close()
	limiter := must(weir.New(weir.Config{Rules: []weir.Rule{{Name: "all", Limit: weir.Rates("1000000000/h")}}}))(b)
	defer limiter.Close()
	bare := httputil.NewSingleHostReverseProxy(must(url.Parse(app.URL))(b))
	bare.BufferPool, bare.Transport = bufferPool{}, &http.Transport{MaxIdleConnsPerHost: maxIdleConns, DisableCompression: true}

	for name, handler := range map[string]http.Handler{"bare": bare, "weir": limiter.Handler(must(New(Options{Upstream: app.URL}))(b))} {
		b.Run(name, func(b *testing.B) {
			front := httptest.NewServer(handler)
			defer front.Close()
			r := rig{url: front.URL, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxIdleConns}}}
			b.ReportAllocs()
			b.SetParallelism(16)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if status := r.status(b.Context(), "/"); status != http.StatusOK {
						b.Errorf("got %d", status)
					}
				}
			})
		})
	}
}
