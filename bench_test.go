package weir_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/weirlimit/weir"
)

// warmDecisions are decisions of every kind that should allocate nothing.
func warmDecisions(tb testing.TB) map[string]func() {
	tb.Helper()
	plenty, paid := weir.Rates("1000000000/h"), weir.Rates("2000000000/h")
	lim := newLimiter(tb, weir.Config{Deny: list("192.0.2.0/24"), Rules: []weir.Rule{
		{Name: "sliding", Direct: true, Limit: plenty},
		{Name: "fixed", Direct: true, Limit: plenty, Algorithm: weir.Fixed},
		{Name: "bucket", Direct: true, Limit: plenty, Algorithm: weir.Bucket},
		{Name: "refused", Direct: true, Limit: weir.Rates("1/h")},
		withBan(weir.Rule{Name: "banned", Direct: true, Limit: weir.Rates("1/h")}),
		{Name: "plan", Direct: true, Limit: plenty, Plan: func(context.Context, weir.Request) []weir.Rate { return paid }},
		{Name: "items", Match: list("GET /items/{id}"), Key: list("ip", "path", "header:X-Key", "query:q"), Limit: plenty},
	}})
	decisions := map[string]func(){}
	for _, rule := range list("sliding", "fixed", "bucket", "refused", "banned", "plan") {
		decisions[rule] = func() { must(lim.Allow(tb.Context(), rule, "+15550100")) }
	}
	for name, target := range map[string]string{"request": "/items/42?q=shoes", "odd path": "/Items/./caf%C3%A9;x?q=shoes"} {
		req := requestFrom(alice)
		req.Target, req.Header = target, http.Header{"X-Key": {"secret"}}
		equal(tb, "rule", must(lim.Decide(tb.Context(), req)).Rule, "items")
		decisions[name] = func() { must(lim.Decide(tb.Context(), req)) }
	}
	return decisions
}

func BenchmarkWarmDecision(b *testing.B) {
	for name, decide := range warmDecisions(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				decide()
			}
		})
	}
}

func TestWarmDecisionsAllocateNothing(t *testing.T) {
	for name, decide := range warmDecisions(t) {
		// The least of many runs, since the race detector empties pools at random.
		least := testing.AllocsPerRun(1, decide)
		for range 20 {
			least = min(least, testing.AllocsPerRun(1, decide))
		}
		equal(t, name, least, 0)
	}
}

func BenchmarkAmongRules(b *testing.B) {
	for _, count := range []int{10, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			rules, requests := make([]weir.Rule, count), make([]weir.Request, count)
			for i := range rules {
				rules[i] = weir.Rule{Name: fmt.Sprint("r", i), Match: list(fmt.Sprintf("GET /api/r%d/{id}", i)), Limit: weir.Rates("1000000000/h")}
				requests[i] = requestFrom(alice)
				requests[i].Target = fmt.Sprintf("/api/r%d/42", i)
			}
			lim := newLimiter(b, weir.Config{Rules: rules})
			for i := 0; b.Loop(); i++ {
				if must(lim.Decide(b.Context(), requests[i%count])).Rule != rules[i%count].Name {
					b.Fatal("another rule answered")
				}
			}
		})
	}
}
