package weir_test

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir"
)

func TestDefaultRefusal(t *testing.T) {
	s := siteWith(t, weir.Rule{Name: `a "b" 登`, Limit: weir.Rates("1/h")})
	wantHeader(t, s.expect(200, "/"), "RateLimit-Policy", `"a \"b\" %E7%99%BB";q=1;w=3600`)
	w := s.expect(429, "/")
	wantHeader(t, w, "Cache-Control", "no-store")
	wantHeader(t, w, "Content-Type", "application/problem+json")
	var problem struct {
		Status int
		Rule   string
	}
	equal(t, "error", json.Unmarshal(w.Body.Bytes(), &problem), nil)
	equal(t, "status", problem.Status, 429)
	equal(t, "rule", problem.Rule, `a "b" 登`)
}

func TestCustomRefusalCoversBans(t *testing.T) {
	for response, contentType := range map[weir.Response]string{
		{Status: 406, Body: `{"code":406}`}:                      "application/json",
		{Status: 406, Body: "访问过于频繁"}:                            "text/plain; charset=utf-8",
		{Status: 406, Body: "<p>slow", ContentType: "text/html"}: "text/html",
	} {
		s := siteWith(t, weir.Rule{Name: "r", Limit: weir.Rates("1/h"), Ban: []time.Duration{time.Hour}, Response: response})
		s.expect(200, "/")
		w := s.expect(406, "/")
		wantHeader(t, w, "Content-Type", contentType)
		equal(t, "body", w.Body.String(), response.Body)
	}
}

func TestHeaderStyles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, style := range []weir.HeaderStyle{"", weir.HeadersLegacy, weir.HeadersBoth, weir.HeadersNone} {
			s := newSite(t, weir.Config{Headers: style, Rules: []weir.Rule{{Name: "r", Limit: weir.Rates("5/500ms", "1/m")}}})
			w := s.expect(200, "/")
			if style == "" || style == weir.HeadersBoth {
				wantHeader(t, w, "RateLimit-Policy", `"r-500ms";q=5, "r-1m";q=1;w=60`)
				wantHeader(t, w, "RateLimit", `"r-500ms";r=4;t=1, "r-1m";r=0;t=60`)
			} else {
				wantHeader(t, w, "RateLimit")
			}
			if style == weir.HeadersLegacy || style == weir.HeadersBoth {
				wantHeader(t, w, "X-RateLimit-Limit", "1")
				wantHeader(t, w, "X-RateLimit-Remaining", "0")
				wantHeader(t, w, "X-RateLimit-Reset", strconv.FormatInt(time.Now().Unix()+60, 10))
			} else {
				wantHeader(t, w, "X-RateLimit-Limit")
			}
			wantHeader(t, s.expect(429, "/"), "Retry-After", "60")
		}
	})
}

func TestFieldsAreAddedToTheApplications(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, weir.Config{})
		s = s.serving(s.Limit("r", "5/m")(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("RateLimit", `"app";r=1`)
			_, _ = w.Write([]byte("hello"))
		})))
		wantHeader(t, s.expect(200, "/"), "RateLimit", `"app";r=1`, `"r";r=4;t=60`)
	})
}

const origin = "Origin: https://app.example"

var preflight = list(origin, "Access-Control-Request-Method: GET", "Access-Control-Request-Headers: authorization")

func corsSite(t *testing.T) site {
	t.Helper()
	return newSite(t, weir.Config{
		CORSOrigins: list("https://App.example:443/"),
		Rules:       []weir.Rule{{Name: "r", Match: list("GET /"), Limit: weir.Rates("2/h"), Ban: []time.Duration{time.Hour}}},
	})
}

func TestPreflightsHaveTheirOwnCounter(t *testing.T) {
	s := corsSite(t)
	for range 2 {
		s.expect(200, "OPTIONS /", preflight...)
		s.expect(200, "/", origin)
	}

	flooder := s.from(bob)
	flooder.expectTimes(2, 200, "OPTIONS /", preflight...)
	flooder.expect(429, "OPTIONS /", "Origin: https://other.example", preflight[1])
	w := flooder.expect(204, "OPTIONS /", preflight...)
	wantHeader(t, w, "Access-Control-Allow-Origin", "https://app.example")
	wantHeader(t, w, "Access-Control-Allow-Methods", "GET")
	wantHeader(t, w, "Access-Control-Allow-Headers", "authorization")
	flooder.expect(200, "/")
}

func TestPreflightHeadersDoNotHideAnOptionsRequest(t *testing.T) {
	s := siteWith(t, weir.Rule{Name: "r", Match: list("OPTIONS /"), Limit: weir.Rates("1/h")})
	s.expect(200, "OPTIONS /", preflight...)
	s.expect(429, "OPTIONS /", preflight...)
}

func TestListedOriginsCanReadRefusals(t *testing.T) {
	s := corsSite(t)
	wantHeader(t, s.expect(200, "/", origin), "Access-Control-Allow-Origin")
	s.expect(200, "/")
	w := s.expect(403, "/", origin)
	wantHeader(t, w, "Access-Control-Allow-Origin", "https://app.example")
	wantHeader(t, w, "Access-Control-Expose-Headers", "Retry-After, RateLimit, RateLimit-Policy")
	wantHeader(t, w, "Vary", "Origin")
	wantHeader(t, s.expect(403, "/", "Origin: https://other.example"), "Access-Control-Allow-Origin")

	open := newSite(t, weir.Config{CORSOrigins: list("*"), Deny: list(alice)})
	w = open.expect(403, "/", origin)
	wantHeader(t, w, "Access-Control-Allow-Origin", "*")
	wantHeader(t, w, "Access-Control-Allow-Credentials")
}

func TestRefusalLogsAreSampled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, lines := captureLog()
		s := newSite(t, weir.Config{Logger: logger, Deny: list(bob), Rules: []weir.Rule{{Name: "r", Limit: weir.Rates("1/h")}}})
		s.expect(200, "/")
		for range 200 {
			s.expect(429, "/"+strings.Repeat("x", 5000))
			s.from(bob).expect(403, "/")
			time.Sleep(100 * time.Millisecond)
		}
		equal(t, "lines in 20 s", strings.Count(lines.String(), "\n"), 4)
		if lines.Len() > 2000 {
			t.Errorf("logged %d bytes", lines.Len())
		}
	})
}
