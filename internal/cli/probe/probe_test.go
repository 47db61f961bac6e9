package probe

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir"
)

// direct answers without a network, so that time can be fake.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	d.ServeHTTP(w, r)
	return w.Result(), nil
}

func run(t *testing.T, plan Plan, handler http.Handler) (rows string, summary Summary) {
	plan.Client, plan.Request = &http.Client{Transport: direct{handler}}, httptest.NewRequest(http.MethodGet, "http://app/", nil)
	plan.Request.RequestURI = ""
	summary = plan.Run(t.Context(), func(result Result) { rows += strings.Join(strings.Fields(result.String())[:4], " ") + "|" })
	return rows, summary
}

func TestShowsWhereTheLimitBitAndLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, err := weir.New(weir.Config{})
		if err != nil {
			t.Fatal(err)
		}
		defer limiter.Close()
		rows, summary := run(t, Plan{Count: 5, Concurrency: 1, Interval: time.Second}, limiter.Limit("a;r=0", "2/4s", "100/h")(http.NotFoundHandler()))
		if want := "1 404 1 -|2 404 0 -|3 429 0 2s|4 429 0 1s|5 404 0 -|"; rows != want {
			t.Errorf("got %s, want %s", rows, want)
		}
		want := "Sent 5: 3 x 404 Not Found, 2 x 429 Too Many Requests.\nThe limit bit at request 3, with a wait of 2s. Request 5 was admitted again."
		if summary.String() != want {
			t.Errorf("got %s", summary)
		}
	})
}

func TestConcurrencyIsBoundedAndRowsStayInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		rows, _ := run(t, Plan{Count: 4, Concurrency: 2, Interval: time.Millisecond}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			if time.Since(start) == 0 {
				time.Sleep(time.Second)
			}
			time.Sleep(time.Second)
		}))
		if took := time.Since(start).Truncate(time.Second); rows != "1 200 - -|2 200 - -|3 200 - -|4 200 - -|" || took != 3*time.Second {
			t.Errorf("got %s in %s", rows, took)
		}
	})
}

func TestReadsOtherLimitersHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows, _ := run(t, Plan{Count: 1, Concurrency: 1}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-RateLimit-Remaining", "7")
			w.Header().Set("Retry-After", time.Now().Add(time.Minute).UTC().Format(http.TimeFormat))
		}))
		if rows != "1 200 7 60s|" {
			t.Errorf("got %s", rows)
		}
	})
}

func FuzzRemaining(f *testing.F) {
	f.Add(`a";r=0`, uint32(7))
	f.Fuzz(func(t *testing.T, name string, left uint32) {
		if got := remaining(http.Header{"Ratelimit": {fmt.Sprintf("%q;r=%d;t=1", name, left)}}); got == nil || *got != int64(left) {
			t.Errorf("did not find %d beside the name %q", left, name)
		}
	})
}
