package replay

import (
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir"
)

// live sends the logged requests through the middleware, at their times, and
// returns how many each rule refused and, under "", how many were refused.
func live(t *testing.T, cfg weir.Config, log []logged) map[string]int {
	refused := map[string]int{}
	var mu sync.Mutex
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.OnEvent = func(e weir.Event) {
		mu.Lock()
		defer mu.Unlock()
		if !e.Decision.Allowed {
			refused[""]++
		}
		for _, verdict := range e.Verdicts {
			if verdict.Outcome != weir.Admitted {
				refused[verdict.Rule]++
			}
		}
	}
	synctest.Test(t, func(t *testing.T) {
		lim, err := weir.New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer lim.Close()
		var requests sync.WaitGroup
		for _, l := range log {
			requests.Go(func() {
				time.Sleep(l.at - l.took)
				method, target, _ := strings.Cut(l.line, " ")
				request := httptest.NewRequest(method, target, nil)
				request.RemoteAddr = l.client + ":1"
				lim.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					time.Sleep(l.took)
					w.WriteHeader(l.status)
				})).ServeHTTP(httptest.NewRecorder(), request)
			})
		}
		requests.Wait()
	})
	return refused
}

func TestReplayAgreesWithTheMiddleware(t *testing.T) {
	for _, rules := range []string{
		"{name: a, limit: [3/s, 20/10s]}, {name: b, match: /1, limit: 2/s, key: global, algorithm: bucket}",
		"{name: a, limit: 3/3s, count: {status: 401}, ban: 4s, shadow: true}, {name: b, limit: 4/s, count: {status: 401}}",
		"{name: a, limit: 2/2s, count: {match: /1, status: 401}, ban: [1s, 3s]}",
		"{name: a, concurrency: {max: 2}}",
		"{name: a, key: global, concurrency: {max: 3, queue: 4, wait: 700ms}}",
		"{name: a, key: global, concurrency: {max: 2, queue: 2}, shadow: true}, {name: b, match: /1, concurrency: {max: 1}}",
	} {
		random := rand.New(rand.NewPCG(1, 2))
		var log []logged
		var arrival time.Duration
		for range 400 {
			arrival += time.Duration(1+random.IntN(200_000)) * time.Microsecond
			l := logged{client: []string{"192.0.2.1", "192.0.2.2"}[random.IntN(2)], line: []string{"GET /0", "GET /1"}[random.IntN(2)], status: 200 + 201*random.IntN(2)}
			if strings.Contains(rules, "concurrency") {
				l.took = time.Duration(random.IntN(900_000)) * time.Microsecond
			}
			l.at = arrival + l.took
			log = append(log, l)
		}
		cfg := parseRules(t, "rules: ["+rules+"]")
		report, refused := run(t, cfg, caddy(log...)), live(t, cfg, log)
		want(t, rules, report.Refused, refused[""])
		for _, rule := range report.Rules {
			want(t, rules+": "+rule.Name+" refuses some", rule.Refused > 0, true)
			want(t, rules+": "+rule.Name, rule.Refused, refused[rule.Name])
		}
	}
}
