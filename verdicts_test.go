package weir_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weirlimit/weir"
)

func stranger(i int) string { return fmt.Sprint("192.0.2.", i+1) }

func TestEachValueOfAKeyIsCounted(t *testing.T) {
	for key, requests := range map[string][][]string{
		"query:phone": {
			{"/?phone=111"}, {"/?phone=111&phone=x"}, {"/?phone=y&phone=111"}, {"/?phone=&phone=111"}, {"/?phone[]=111"},
			{"/?+phone=111"}, {"/?PHONE=111"}, {"/?a=1;phone=111"}, {"/?phone=111;z"}, {"/?phone=%20111"},
		},
		"cookie:my_id":     {{"/", "Cookie: my_id=1"}, {"/", "Cookie: my_id=2; my_id=1"}, {"/", "Cookie: my.id=1"}},
		"header:X-Api-Key": {{"/", "X-Api-Key: k"}, {"/", "X-Api-Key: j", "X-Api-Key: k"}, {"/", "X_Api_Key: k"}},
		"header:Authorization": {
			{"/", "Authorization: Bearer t1", "Authorization: Basic YTpi", "Authorization: Basic YWI6Yw==", "Authorization: Token t"},
			{"/", "Authorization: bearer t1"}, {"/", "Authorization: BEARER  t1"}, {"/", "Authorization: basic YTpi"},
			{"/", "Authorization: Basic YWI6Yw"}, {"/", "Authorization: Basic YWI6Yx=="}, {"/", "Authorization: toKen\tt"},
		},
	} {
		s := siteWith(t, weir.Rule{Name: "r", Key: list(key), Limit: weir.Rates("1/m")})
		s.expect(200, requests[0][0], requests[0][1:]...)
		for i, request := range requests[1:] {
			w := s.from(stranger(i)).expect(429, request[0], request[1:]...)
			equal(t, "items in RateLimit", strings.Count(w.Header().Get("RateLimit"), ";r="), 1)
		}
	}
}

func TestOverFourKeysAreABadRequest(t *testing.T) {
	rule := weir.Rule{Name: "r", Key: list("query:a", "query:b"), Limit: weir.Rates("1/m"), Response: weir.Response{Status: 406}}
	s := siteWith(t, rule)
	wantHeader(t, s.expect(400, "/?a=1&a=2&a=3&b=1&b=2"), "Retry-After")
	s.expect(400, "/?b=1&a=1&a=2&a=3&a=4&a=5&a=6&a=7")
	s.expect(200, "/?a=1&a=2&a=1&b=1&b=2")
	s.expect(406, "/?a=2&b=1")
	rule.Shadow = true
	siteWith(t, rule).expect(200, "/?a=1&a=2&a=3&b=1&b=2")
}

// The digests are those that the first release stored.
func TestUsualCredentialsKeepTheirDigest(t *testing.T) {
	for sent, digest := range map[string]string{"Bearer t1": "da9a15f69e60f0f8179b7167e0424d94", "bearer t1": "da9a15f69e60f0f8179b7167e0424d94", "ApiKey t1": "f2d6ce04712dad7bff97a84ba4bdba03"} {
		var keys []string
		newSite(t, weir.Config{
			Rules: []weir.Rule{{Name: "r", Key: list("header:Authorization"), Limit: weir.Rates("1/m")}},
			OnEvent: func(e weir.Event) {
				for _, v := range e.Verdicts {
					keys = append(keys, v.Key.String())
				}
			},
		}).expect(200, "/", "Authorization: "+sent)
		equal(t, sent, keys[len(keys)-1], digest)
	}
}

func TestMethodOverridesAreFurtherReadings(t *testing.T) {
	s := siteWith(t,
		weir.Rule{Name: "delete", Match: list("DELETE /items/{id}"), Limit: weir.Rates("1/h")},
		weir.Rule{Name: "hooks", Match: list("/hooks"), Except: list("POST /hooks"), Limit: weir.Rates("1/h")})
	s.expect(200, "DELETE /items/1")
	for _, header := range list("X-HTTP-Method-Override: DELETE", "X-HTTP-Method: delete", "X-Method-Override: DELETE, PUT", "X_HTTP_Method_Override: DELETE") {
		s.expect(429, "POST /items/1", header)
		s.expect(200, "GET /items/1", header)
	}
	s.expect(429, "POST /items/1?_method=PUT&.method=DELETE")
	s.expect(200, "POST /items/1?_method=PUT")
	s.expectTimes(2, 200, "POST /hooks")
	s.expect(200, "POST /hooks?_method=PUT")
	s.expect(429, "POST /hooks?_method=PUT")
}

func TestClientsBehindATranslatorAreApart(t *testing.T) {
	s := siteWith(t, withBan(weir.Rule{Name: "r", Limit: weir.Rates("1/h")}))
	for _, prefix := range list("64:ff9b::", "64:ff9b:1::", "2001:0:4136:e378:8000:63bf:") {
		for i := range 4 {
			s.from(prefix+stranger(i)).expect(200, "/")
		}
	}
	s.from(stranger(0)).expect(403, "/")
}

func TestCloudFrontsViewer(t *testing.T) {
	logger, lines := captureLog()
	s := newSite(t, weir.Config{TrustedProxies: list(alice), ClientHeader: "CloudFront-Viewer-Address", Logger: logger})
	equal(t, "client", s.ClientAddr(s.request("/", "CloudFront-Viewer-Address: 2001:db8:1:2:3:4:5:6:46532")).String(), "2001:db8:1:2:3:4:5:6")
	s.expect(200, "/")
	equal(t, "log", lines.String(), "")
	s.expectTimes(2, 200, "/", "X-Forwarded-For: "+bob)
	equal(t, "hints", strings.Count(lines.String(), "name it in client.header"), 1)
}

func TestSemicolonIsOneMoreReadingOfTheQuery(t *testing.T) {
	commitDiff := []weir.Condition{{Query: map[string]string{"a": "commitdiff"}}}
	s := siteWith(t, weir.Rule{Name: "r", When: commitDiff, Limit: weir.Rates("1/h")})
	s.expect(200, "/?a=commitdiff")
	s.expect(429, "/?p=x.git;a=commitdiff")
	s.expect(429, "/?a=commitdiff;p=x.git")
	s = siteWith(t, weir.Rule{Name: "r", Unless: commitDiff, Limit: weir.Rates("1/h")})
	s.expect(200, "/")
	s.expect(200, "/?a=commitdiff")
	s.expect(429, "/?p=x;a=commitdiff")
	s.expect(429, "/?a=commitdiff&p=x;a=blame")
}

func TestLegacyFieldsAreTheTighterOnes(t *testing.T) {
	for own, want := range map[string][2]string{"2": {"70", "2"}, "60": {"5", "4"}, "many": {"5", "4"}} {
		for _, spelling := range list("X-Ratelimit-", "X-RateLimit-") {
			s := newSite(t, weir.Config{Headers: weir.HeadersLegacy})
			w := s.serving(s.Limit("r", "5/m")(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				for name, value := range map[string]string{"Limit": "70", "Remaining": own, "Reset": "1"} {
					w.Header()[spelling+name] = append(w.Header()[spelling+name], value)
				}
			}))).expect(200, "/")
			sent := http.Header{}
			for name, lines := range w.Header() {
				sent.Add(name, strings.Join(lines, ","))
			}
			equal(t, "fields", fmt.Sprint(len(w.Header()), sent["X-Ratelimit-Limit"], sent["X-Ratelimit-Remaining"]), fmt.Sprint(3, want[:1], want[1:]))
		}
	}
}

func TestOnRefuseThatWritesNoStatusStillRefuses(t *testing.T) {
	for _, write := range []func(http.ResponseWriter){
		func(w http.ResponseWriter) { _, _ = w.Write([]byte("slow down")) },
		func(w http.ResponseWriter) { _, _ = io.WriteString(w, "slow down") },
		func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		func(http.ResponseWriter) {},
	} {
		s := newSite(t, weir.Config{Deny: list(alice), OnRefuse: func(w http.ResponseWriter, _ *http.Request, _ weir.Decision) { write(w) }})
		s.expect(403, "/")
	}
}

func TestRefuseLeavesAsideWhatIsNotYetKnown(t *testing.T) {
	once := weir.Rates("1/h")
	for _, rule := range []weir.Rule{
		{Key: list("value:user")},
		{Unless: []weir.Condition{{Value: map[string]string{"user": "*"}}}},
		{KeyFunc: func(r *http.Request) string { return r.Header.Get("Signed-In") }},
		{Plan: func(_ context.Context, req weir.Request) []weir.Rate {
			return map[string][]weir.Rate{"": once, "ann": weir.Rates("9/h")}[req.Values["user"]]
		}},
	} {
		rule.Name, rule.Limit = "r", once
		s := siteWith(t, rule)
		s.expect(200, "/")
		s.expect(429, "/")
		r := s.request("/")
		equal(t, "refused before signing in", s.Refuse(httptest.NewRecorder(), r), false)
		r.Header.Set("Signed-In", "ann")
		equal(t, "status after it", s.serve(r.WithContext(weir.WithValue(r.Context(), "user", "ann"))).Code, 200)
	}
}

func TestOnlyAKeyThatIsAnAddressMeetsTheLists(t *testing.T) {
	lim := newLimiter(t, weir.Config{Allow: list(bob, "2001:db8::/32"), Deny: list(alice), Rules: []weir.Rule{
		{Name: "address", Direct: true, Limit: weir.Rates("1/h")},
		{Name: "user", Direct: true, Key: list("value:user"), Limit: weir.Rates("1/h")},
	}})
	for _, key := range list(bob+"%ann@example.com", "2001:db8::1%ann@example.com") {
		equal(t, key, must(lim.Allow(t.Context(), "address", key)).Outcome, weir.Admitted)
		equal(t, key, must(lim.Allow(t.Context(), "address", key)).Outcome, weir.Limited)
	}
	for _, rules := range [][]string{{"address"}, {"user"}, {"user", "address"}} {
		equal(t, "allowed", must(lim.Decide(t.Context(), weir.Request{Rules: rules, Key: bob})).Remaining, weir.Unlimited)
		equal(t, "denied", must(lim.Decide(t.Context(), weir.Request{Rules: rules, Key: alice})).Outcome, weir.Denied)
		equal(t, "denied by Allow", must(lim.Allow(t.Context(), rules[0], alice)).Outcome, weir.Denied)
	}
}

func TestQuestionsThatWouldSilentlyMissAreInvalid(t *testing.T) {
	lim := newLimiter(t, weir.Config{Rules: []weir.Rule{{Name: "func", Limit: weir.Rates("1/h"), KeyFunc: (*http.Request).UserAgent}, login}})
	_, matched := lim.Decide(t.Context(), requestFrom(alice))
	_, named := lim.Decide(t.Context(), weir.Request{Addr: netip.MustParseAddr(alice), Rules: list("func")})
	for _, err := range []error{matched, named, lim.Report(t.Context(), weir.Request{Rules: list("func"), Key: "k"}, 401)} {
		equal(t, fmt.Sprint(err), errors.Is(err, weir.ErrInvalidRequest), true)
	}
	equal(t, "error", lim.Report(t.Context(), weir.Request{Rules: list("func", "login"), Key: "k"}, 200), nil)
}

func TestBothKindsOfValuesAreSeen(t *testing.T) {
	lim := newLimiter(t, weir.Config{Rules: []weir.Rule{{Name: "r", Direct: true, Key: list("value:org", "value:user"), Limit: weir.Rates("1/h")}}})
	ctx := weir.WithValue(weir.WithValue(t.Context(), "org", "acme"), "user", "ben")
	must(lim.Decide(ctx, weir.Request{Rules: list("r"), Values: map[string]string{"user": "ann"}}))
	equal(t, "allowed", must(lim.Decide(t.Context(), weir.Request{Rules: list("r"), Values: map[string]string{"user": "ann", "org": "acme"}})).Allowed, false)
}

func TestDeniedClientsRunNoHook(t *testing.T) {
	hooks := 0
	s := newSite(t, weir.Config{Deny: list(bob), Rules: []weir.Rule{{
		Name: "r", Limit: weir.Rates("1/h"),
		KeyFunc: func(*http.Request) string { hooks++; return "" },
		Skip:    func(*http.Request) bool { hooks++; return false },
		Plan:    func(context.Context, weir.Request) []weir.Rate { hooks++; return nil },
	}}})
	s.from(bob).expect(403, "/")
	equal(t, "hooks", hooks, 0)
	s.expect(200, "/")
	equal(t, "hooks", hooks, 3)
}

func TestClientsSeeTheLabel(t *testing.T) {
	s := siteWith(t, weir.Rule{Name: "http://10.0.0.5:3000", Label: "default", Limit: weir.Rates("1/h"), Ban: []time.Duration{time.Hour}})
	s.expect(200, "/")
	w := s.expect(403, "/")
	if seen := fmt.Sprint(w.Header(), w.Body); strings.Contains(seen, "10.0.0.5") || strings.Count(seen, `"default"`) != 3 {
		t.Errorf("the client saw %s", seen)
	}
	equal(t, "the stored name", must(s.Status(t.Context(), alice)).Bans[0].Rule, "http://10.0.0.5:3000")
}
