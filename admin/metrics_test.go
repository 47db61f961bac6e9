package admin_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/admin"
)

func TestMetrics(t *testing.T) {
	s := newSite(t, admin.Options{}, apiRule, weir.Rule{Name: "trial", Limit: weir.Rates("1/m"), Shadow: true}, smsRule)
	s.visit(4, "192.0.2.1", "/")
	s.panel.Reloaded(nil)
	s.panel.Reloaded(errors.New("bad"))
	text := s.ask("GET /metrics").Body.String()
	for _, line := range []string{
		`weir_requests_total{outcome="admitted"} 2`,
		`weir_requests_total{outcome="banned"} 2`,
		`weir_decisions_total{outcome="banned",rule="api",shadow="false"} 2`,
		`weir_decisions_total{outcome="limited",rule="trial",shadow="true"} 3`,
		`weir_decisions_total{outcome="admitted",rule="sms",shadow="false"} 0`,
		`weir_bans_total{rule="api",shadow="false"} 1`,
		`weir_bans_in_force 1`,
		`weir_decision_duration_seconds_count 4`,
		`weir_store_duration_seconds_count 4`,
		`weir_store_fallback{store="memory"} 0`,
		`weir_memory_limit_bytes 2.68435456e+08`,
		`weir_evictions_total{kind="ban"} 0`,
		`weir_reloads_total{result="success"} 1`,
		`weir_reloads_total{result="failure"} 1`,
		`weir_reload_failing 1`,
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("missing: %s", line)
		}
	}
	if problems, err := testutil.CollectAndLint(s.panel.Collector()); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}

	series := testutil.CollectAndCount(s.panel.Collector())
	for i := range 200 {
		s.visit(3, fmt.Sprint("198.51.100.", i), fmt.Sprint("/", i))
	}
	if now := testutil.CollectAndCount(s.panel.Collector()); now != series {
		t.Errorf("clients raised the series from %d to %d", series, now)
	}
}

// BenchmarkAllow shows what the dashboard and the metrics add to a decision.
// An idle observer shows how much of that is the making of the event.
func BenchmarkAllow(b *testing.B) {
	keys := make([]string, 1<<10)
	for i := range keys {
		keys[i] = "user-" + strconv.Itoa(i)
	}
	for _, name := range []string{"bare", "idle-observer", "observed"} {
		b.Run(name, func(b *testing.B) {
			limiter := newLimiter(b, weir.Rule{Name: "api", Direct: true, Limit: weir.Rates("1000000/s"), Algorithm: weir.Fixed})
			switch name {
			case "idle-observer":
				limiter.Observe(func(*weir.Event) {})
			case "observed":
				defer admin.New(limiter, admin.Options{}).Close()
			}
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for i := rand.IntN(len(keys)); pb.Next(); i++ {
					if _, err := limiter.Allow(context.Background(), "api", keys[i%len(keys)]); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}
