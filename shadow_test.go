package weir_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir"
)

func TestShadowRuleReportsAndRefusesNobody(t *testing.T) {
	enforced := weir.Rule{Name: "enforced", Limit: weir.Rates("5/h")}
	s := siteWith(t, enforced, weir.Rule{Name: "trial", Limit: weir.Rates("2/h"), Shadow: true})
	var reported []bool
	s.Observe(func(e *weir.Event) { reported = append(reported, e.Verdicts[1].Outcome == weir.Limited) })
	s.expectTimes(5, 200, "/")
	s.expect(429, "/")
	if !slices.Equal(reported, []bool{false, false, true, true, true, true}) {
		t.Errorf("the shadow rule reported %v", reported)
	}
}

func TestShadowBanIsNotEnforcedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := withBan(weir.Rule{Name: "r", Limit: weir.Rates("1/s"), Shadow: true})
		s := siteWith(t, rule)
		s.expectTimes(2, 200, "/")
		equal(t, "listed bans", len(must(s.Status(t.Context(), alice)).Bans), 0)
		time.Sleep(time.Second)
		rule.Shadow = false
		equal(t, "error", s.SetRules([]weir.Rule{rule}), nil)
		s.expect(200, "/")
	})
}

func TestShadowConcurrencyReportsOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := reports(weir.Concurrency{Max: 2, Queue: 1})
		rule.Shadow = true
		s, slow := slowSite(t, time.Second, rule)
		outcomes := make(chan weir.Outcome, 10)
		s.Observe(func(e *weir.Event) { outcomes <- e.Verdicts[0].Outcome })
		wantStatuses(t, s.atOnce(10, "/"), map[int]int{200: 10})
		equal(t, "in flight", slow.worst.Load(), 10)
		busy := 0
		for range 10 {
			if <-outcomes == weir.Busy {
				busy++
			}
		}
		equal(t, "reported", busy, 7)
	})
}

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func randomRule(random *rand.Rand, name string) weir.Rule {
	return weir.Rule{
		Name:        name,
		Match:       pick(random, nil, list("/a"), list("GET /b", "/a")),
		Key:         pick(random, nil, list("ip", "path"), list("header:X-Answer")),
		Limit:       weir.Rates(pick(random, list("2/s"), list("3/5s"), list("2/s", "7/m"))...),
		Algorithm:   pick(random, algorithms...),
		Cost:        pick(random, 1, 1, 2),
		Ban:         pick(random, nil, []time.Duration{3 * time.Second, 9 * time.Second}),
		Count:       pick(random, weir.Count{}, weir.Count{}, weir.Count{Status: []int{401}}, weir.Count{Match: list("/a")}),
		Concurrency: pick(random, weir.Concurrency{}, weir.Concurrency{Max: 1}),
		OnFailure:   pick(random, "", weir.FailDeny),
	}
}

func TestAddingAShadowRuleChangesNoResponse(t *testing.T) {
	refusals := 0
	for seed := range uint64(150) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			rules := []weir.Rule{randomRule(random, "one"), randomRule(random, "two")}[:random.IntN(3)]
			shadow := randomRule(random, "trial")
			shadow.Shadow = true
			cfg := weir.Config{Rules: rules, Headers: weir.HeadersBoth, CORSOrigins: list("*")}
			plain := newSite(t, cfg)
			cfg.Rules = slices.Insert(slices.Clone(rules), random.IntN(len(rules)+1), shadow)
			shadowed := newSite(t, cfg)
			for step := range 60 {
				peer, line := pick(random, alice, bob), pick(random, "/a", "/b", "POST /b", "OPTIONS /a")
				headers := pick(random, nil, list(fails), preflight)
				want, got := plain.from(peer).send(line, headers...), shadowed.from(peer).send(line, headers...)
				equal(t, fmt.Sprintf("seed %d, step %d", seed, step), fmt.Sprint(got.Code, got.Header(), got.Body), fmt.Sprint(want.Code, want.Header(), want.Body))
				if want.Code > 401 {
					refusals++
				}
				time.Sleep(pick(random, 0, 0, 100*time.Millisecond, time.Second))
			}
		})
	}
	if refusals < 500 {
		t.Errorf("only %d requests were refused, so the test shows little", refusals)
	}
}

func TestShadowRuleCountsNoFailureThatItWouldHaveRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := withBan(login)
		rule.Shadow = true
		s := siteWith(t, rule)
		for range 20 {
			s.expect(401, "/", fails)
			must(s.Decide(t.Context(), requestFrom(bob)))
			equal(t, "error", s.Report(t.Context(), requestFrom(bob), 401), nil)
			time.Sleep(30 * time.Second)
		}
		for _, client := range list(alice, bob) {
			equal(t, client, must(s.Status(t.Context(), client)).Counters[0].Remaining, 5)
		}
	})
}
