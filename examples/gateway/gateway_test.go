package gateway_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirlimit/weir/config"
	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/serve/gateway"
	"github.com/weirlimit/weir/internal/serve/listen"
	"github.com/weirlimit/weir/store/memory"
)

func TestBannedThenFreeAgain(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var second, reached atomic.Int64
	app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer app.Close()

	file, err := config.Load("weir.yaml")
	check(err)
	file.Limiter.Store, err = memory.New(memory.Options{Clock: func() time.Time { return time.Unix(1e9+second.Load(), 0) }})
	check(err)
	limiter, err := file.NewLimiter()
	check(err)
	defer limiter.Close()
	proxy, err := gateway.New(engine.Of(limiter), gateway.Options{Upstream: app.URL})
	check(err)
	defer proxy.Close()
	listener := proxy.Listener()
	listener.Addr = "127.0.0.1:0"
	ports, err := listen.Open(slog.New(slog.DiscardHandler), listener)
	check(err)
	go func() { _ = ports.Serve(t.Context(), 0) }()

	for _, step := range []struct {
		second, times, status int
		retryAfter            string
	}{{0, 10, 200, ""}, {0, 1, 403, "100"}, {61, 5, 403, "39"}, {99, 1, 403, "1"}, {100, 10, 200, ""}} {
		second.Store(int64(step.second))
		for range step.times {
			response, err := http.Get(ports.URL("gateway"))
			check(err)
			response.Body.Close()
			if wait := response.Header.Get("Retry-After"); response.StatusCode != step.status || wait != step.retryAfter {
				t.Errorf("%+v: got %d with Retry-After %q", step, response.StatusCode, wait)
			}
		}
	}
	if reached.Load() != 20 {
		t.Errorf("%d requests reached the application", reached.Load())
	}
}
