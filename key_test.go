package weir_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weirlimit/weir"
)

func TestPathSpellingsShareACounter(t *testing.T) {
	for _, key := range [][]string{nil, {"ip", "path"}} {
		s := siteWith(t, weir.Rule{Name: "login", Match: list("/login"), Key: key, Limit: weir.Rates("1/h")})
		s.expect(200, "/login")
		for _, target := range []string{
			"/login/", "//login", "/LOGIN", "/%6cogin", "/./login", "/x/../login", "/login;a=1", "/login?a=1",
			"/x/..;/login", "/x%2F..%2Flogin", "/a%2Fb/../login", "/x;%2F..%2Flogin", "/login;%2Fx", "/login#x",
			`/x\..\login`, "http://other.example/login", "/../../login",
		} {
			s.expect(429, target)
		}
		s.expect(200, "/login/x")
	}
}

func TestIDsInPaths(t *testing.T) {
	for _, tt := range []struct {
		key  []string
		last int
	}{{nil, 429}, {list("ip", "path"), 200}, {list("ip", "param:id"), 200}} {
		s := siteWith(t, weir.Rule{Name: "users", Match: list("/users/{id}"), Key: tt.key, Limit: weir.Rates("2/h")})
		s.expect(200, "/users/a")
		s.expect(200, "/users/A;x/")
		s.expect(tt.last, "/users/b")
		s.expect(429, "/users/%61")
	}
}

func TestMissingPartsFallBackToTheAddress(t *testing.T) {
	s := siteWith(t, weir.Rule{Name: "api", Key: list("header:x-api-key"), Limit: weir.Rates("1/h")})
	s.expect(200, "/")
	s.from(bob).expect(200, "/")
	s.expect(429, "/")
	s.expect(429, "/", "X-Api-Key: ")
	s.expect(429, "/", "X-Api-Key: ", "X-Api-Key: b")
	s.expect(200, "/", "X-Api-Key: "+alice)
	s.expect(200, "/", "X-Api-Key: a", "X-Api-Key: a")
	s.from(bob).expect(429, "/", "X-Api-Key: a")
}

func TestKeyParts(t *testing.T) {
	type request = []string
	huge := "X-K: " + strings.Repeat("k", 60<<10)
	for _, tt := range []struct {
		key                []string
		first, same, other request
	}{
		{list("query:user"), request{"/?user=a+b"}, request{"/x?z=%zz&%75ser=%61%20b"}, request{"/?user=c"}},
		{list("cookie:sid"), request{"/", "Cookie: sid=é"}, request{"/", `Cookie: x={"a":1}`, `Cookie: sid="%C3%A9"`}, request{"/", "Cookie: sid=2"}},
		{list("host"), request{"http://a.example/"}, request{"http://A.example.:8080/"}, request{"http://b.example/"}},
		{list("method"), request{"GET /"}, request{"HEAD /"}, request{"POST /"}},
		{list("header:X-K"), request{"/", huge + "1"}, request{"/", huge + "1"}, request{"/", huge + "2"}},
		{list("query:a", "query:b"), request{"/?a=x&b=yz"}, request{"/?b=yz&a=x"}, request{"/?a=xy&b=z"}},
	} {
		s := siteWith(t, weir.Rule{Name: "r", Key: tt.key, Limit: weir.Rates("1/h")})
		s.expect(200, tt.first[0], tt.first[1:]...)
		s.from(bob).expect(429, tt.same[0], tt.same[1:]...)
		s.expect(200, tt.other[0], tt.other[1:]...)
	}
	s := siteWith(t, weir.Rule{Name: "r", Key: list("global"), Limit: weir.Rates("1/h")})
	s.expect(200, "/")
	s.from(bob).expect(429, "/other")
}

func TestSecretsReachNoLogEventOrBan(t *testing.T) {
	logger, lines := captureLog()
	var events []weir.Event
	s := newSite(t, weir.Config{
		Logger: logger, OnEvent: func(e weir.Event) { events = append(events, e) },
		Rules: []weir.Rule{{Name: "api", Key: list("query:token"), Limit: weir.Rates("1/h"), Ban: []time.Duration{time.Hour}}},
	})
	s.expect(200, "/?token=hunter2")
	s.expectTimes(2, 403, "/?token=hunter2")
	s.expect(200, "/?token=other")
	ban := must(s.Status(t.Context(), alice)).Bans[0]
	equal(t, "ban's key", ban.Key, events[1].Verdicts[0].Key.String())
	equal(t, "ban's address", ban.Network.String(), alice+"/32")
	if seen := lines.String() + ban.Key + events[1].Path; strings.Contains(seen, "hunter2") || !strings.Contains(seen, "msg=banned") {
		t.Errorf("saw %q", seen)
	}
}

func TestKeyFuncAndValues(t *testing.T) {
	s := newSite(t, weir.Config{})
	byFunc := s.Route(weir.Rule{Name: "func", Limit: weir.Rates("1/h"), KeyFunc: func(r *http.Request) string { return r.Header.Get("User") }})(app)
	byValue := s.Route(weir.Rule{Name: "value", Limit: weir.Rates("1/h"), Key: list("value:user")})(app)
	signIn := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		byValue.ServeHTTP(w, r.WithContext(weir.WithValue(r.Context(), "user", r.Header.Get("User"))))
	})
	for name, handler := range map[string]http.Handler{"func": byFunc, "value": signIn} {
		s := s.serving(handler)
		s.expect(200, "/", "User: ann")
		s.from(bob).expect(429, "/", "User: ann")
		s.expect(200, "/")
		s.expect(429, "/")
		equal(t, "by name", must(s.Allow(t.Context(), name, "ann")).Allowed, false)
	}
}

func TestConditions(t *testing.T) {
	s := siteWith(t,
		weir.Rule{Name: "search", When: []weir.Condition{{Query: map[string]string{"s": "*"}}, {Cookie: map[string]string{"mode": "se*ch"}}}, Limit: weir.Rates("1/h")},
		weir.Rule{Name: "posts", Match: list("POST /"), Limit: weir.Rates("1/h"), Unless: []weir.Condition{
			{IP: list(bob), Query: map[string]string{"wc-api": "pay*"}},
		}})
	s.expectTimes(2, 200, "/?t=1")
	s.expect(200, "/?s=shoes")
	for _, target := range []string{"/?s=", "/?s", "/?%73=%zz", "/?s=a;b"} {
		s.expect(429, target)
	}
	s.expect(429, "/", "Cookie: mode=x; mode=search")

	gateway := s.from(bob)
	gateway.expectTimes(3, 200, "POST /?wc-api=paypal")
	gateway.expect(200, "POST /")
	gateway.expect(429, "POST /?wc-api=paypal&wc-api=other")
	s.expect(200, "POST /?wc-api=paypal")
	s.expect(429, "POST /?wc-api=paypal")
}

func TestRewrittenPathIsMatchedAsTheRouterSeesIt(t *testing.T) {
	s := siteWith(t, weir.Rule{Name: "login", Match: list("/login"), Limit: weir.Rates("1/h")})
	guarded := s.handler
	s = s.serving(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = strings.TrimPrefix(r.URL.Path, "/en") // and RawPath is left behind
		guarded.ServeHTTP(w, r)
	}))
	s.expect(200, "/en/login")
	s.expect(429, "/en/login")
	s.expect(429, "/en/%6cogin")
}
