package weir_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir"
)

var algorithms = []weir.Algorithm{weir.Sliding, weir.Fixed, weir.Bucket}

func TestRetryAfterCountsFromTheOldestHit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteWith(t, weir.Rule{Name: "all", Limit: weir.Rates("10/m")})
		for range 10 {
			s.expect(200, "/")
			time.Sleep(2 * time.Second)
		}
		w := s.expect(429, "/")
		wantHeader(t, w, "Retry-After", "40")
		wantHeader(t, w, "RateLimit", `"all";r=0;t=40`)
		time.Sleep(39 * time.Second)
		wantHeader(t, s.expect(429, "/"), "Retry-After", "1")
		time.Sleep(time.Second)
		s.expect(200, "/")
	})
}

func TestRefusalsCostNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteWith(t, weir.Rule{Name: "all", Limit: weir.Rates("10/m", "30/h")})
		equal(t, "admitted", s.atOnce(31, "/")[200], 10)
		time.Sleep(2 * time.Minute)
		s.expectTimes(10, 200, "/")
	})
}

func TestRulesHaveTheirOwnCounters(t *testing.T) {
	s := siteWith(t,
		weir.Rule{Name: "all", Limit: weir.Rates("100/m")},
		weir.Rule{Name: "email", Match: list("/email"), Limit: weir.Rates("5/h")})
	s.expectTimes(5, 200, "/search")
	s.expectTimes(5, 200, "/email")
	s.expectTimes(3, 429, "/email")
	wantHeader(t, s.expect(200, "/search"), "RateLimit", `"all";r=89;t=60`)
}

func TestSimultaneousRequestsAreCountedExactly(t *testing.T) {
	for _, algorithm := range algorithms {
		s := siteWith(t, weir.Rule{Name: "all", Limit: weir.Rates("50/d"), Algorithm: algorithm})
		equal(t, string(algorithm), s.atOnce(200, "/")[200], 50)
	}
}

func TestBucketRefills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := siteWith(t, weir.Rule{Name: "b", Limit: weir.Rates("1/10s"), Algorithm: weir.Bucket})
		slow.expect(200, "/")
		time.Sleep(2 * time.Second)
		slow.expect(429, "/")
		time.Sleep(8 * time.Second)
		slow.expect(200, "/")

		busy, admitted := siteWith(t, weir.Rule{Name: "b", Limit: weir.Rates("3/s"), Algorithm: weir.Bucket}), 0
		for range 100 {
			if busy.send("/").Code == 200 {
				admitted++
			}
			time.Sleep(100 * time.Millisecond)
		}
		equal(t, "admitted in 10 s", admitted, 32)
	})
}

func TestBurstAppliesToTheShortestWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteWith(t, weir.Rule{Name: "b", Limit: weir.Rates("100/h", "1/s"), Algorithm: weir.Bucket, Burst: 5})
		s.expectTimes(5, 200, "/")
		wantHeader(t, s.expect(429, "/"), "RateLimit", `"b-1h";r=95;t=36, "b-1s";r=0;t=1`)
	})
}

func TestCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteWith(t, weir.Rule{Name: "export", Limit: weir.Rates("10/m"), Cost: 4})
		s.expectTimes(2, 200, "/")
		wantHeader(t, s.expect(429, "/"), "RateLimit", `"export";r=2;t=60`)
	})
}

func TestExtremes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, algorithm := range algorithms {
			for _, rate := range weir.Rates("65535/s", "1000000000/d") {
				lim := newLimiter(t, weir.Config{Rules: []weir.Rule{{Name: "big", Direct: true, Limit: []weir.Rate{rate}, Algorithm: algorithm}}})
				what := fmt.Sprint(algorithm, " ", rate)
				equal(t, what, must(lim.Allow(t.Context(), "big", "k")).Remaining, rate.Count-1)
				all := weir.Request{Rules: list("big"), Key: "k", Cost: rate.Count - 1}
				equal(t, what, must(lim.Decide(t.Context(), all)).Remaining, 0)
				all.Cost = rate.Count
				equal(t, what, must(lim.Decide(t.Context(), all)).RetryAfter, rate.Window)
			}
		}
		s := siteWith(t, weir.Rule{Name: "year", Limit: weir.Rates("1/s"), Ban: []time.Duration{365 * 24 * time.Hour}})
		s.expect(200, "/")
		wantHeader(t, s.expect(403, "/"), "Retry-After", "31536000")
	})
}

func TestBanStartsCoversAndEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteWith(t, weir.Rule{Name: "crawlers", Limit: weir.Rates("10/60s"), Ban: []time.Duration{100 * time.Second}})
		s.expectTimes(10, 200, "/")
		wantHeader(t, s.expect(403, "/"), "Retry-After", "100")
		s.from(bob).expect(200, "/")
		time.Sleep(99 * time.Second)
		w := s.expect(403, "/other")
		wantHeader(t, w, "Retry-After", "1")
		wantHeader(t, w, "RateLimit", `"crawlers";r=0;t=1`)
		time.Sleep(time.Second)
		s.expectTimes(10, 200, "/")
	})
}

func TestBanLastsUntilTheLimitAdmits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteWith(t, weir.Rule{Name: "r", Limit: weir.Rates("1/h"), Ban: []time.Duration{time.Second, 24 * time.Hour}})
		s.expect(200, "/")
		wantHeader(t, s.expect(403, "/"), "Retry-After", "3600")
		time.Sleep(time.Minute)
		wantHeader(t, s.expect(403, "/"), "Retry-After", "3540")
	})
}

func TestBansEscalateAndAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteWith(t, weir.Rule{Name: "r", Limit: weir.Rates("1/s"), Ban: []time.Duration{time.Minute, time.Hour}, Forget: 2 * time.Hour})
		offend := func(wantBan string, thenWait time.Duration) {
			t.Helper()
			s.expect(200, "/")
			wantHeader(t, s.expect(403, "/"), "Retry-After", wantBan)
			time.Sleep(thenWait)
		}
		offend("60", time.Minute)
		offend("3600", 3*time.Hour-time.Second)
		offend("3600", 3*time.Hour)
		offend("60", 0)
	})
}

func TestLongestWaitAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteWith(t,
			weir.Rule{Name: "short", Limit: weir.Rates("1/s"), Ban: []time.Duration{5 * time.Second}},
			weir.Rule{Name: "long", Limit: weir.Rates("1/h"), Response: weir.Response{Status: 406}})
		s.expect(200, "/")
		w := s.expect(406, "/")
		wantHeader(t, w, "Retry-After", "3600")
		wantHeader(t, w, "RateLimit", `"short";r=0;t=5, "long";r=0;t=3600`)
	})
}

func TestSetRulesKeepsCountersAndBans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kept := weir.Rule{Name: "kept", Match: list("/kept"), Limit: weir.Rates("2/h")}
		banning := weir.Rule{Name: "banning", Match: list("/banning"), Limit: weir.Rates("1/s"), Ban: []time.Duration{time.Hour}}
		s := siteWith(t, kept, banning)
		s.expectTimes(2, 200, "/kept")
		s.expect(200, "/banning")
		s.expect(403, "/banning")

		banning.Limit, banning.Algorithm = weir.Rates("50/m"), weir.Bucket
		kept.Ban = []time.Duration{time.Minute}
		equal(t, "error", s.SetRules([]weir.Rule{banning, kept}), nil)
		s.expect(403, "/kept")
		s.expect(403, "/banning")

		if s.SetRules([]weir.Rule{{Name: "no limit"}}) == nil {
			t.Error("a bad rule was accepted")
		}
		s.expect(403, "/banning")
	})
}

func TestRaisedLimitAppliesToWhatIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, algorithm := range algorithms {
			rule := weir.Rule{Name: "r", Limit: weir.Rates("10/h"), Algorithm: algorithm}
			s := siteWith(t, rule)
			equal(t, "before", s.atOnce(50, "/")[200], 10)
			rule.Limit = weir.Rates("20/h")
			equal(t, "error", s.SetRules([]weir.Rule{rule}), nil)
			equal(t, "after", s.atOnce(50, "/")[200], 10)
		}
	})
}
