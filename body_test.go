package weir_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weirlimit/weir"
)

const (
	asJSON = "Content-Type: application/json"
	asForm = "Content-Type: application/x-www-form-urlencoded"
)

// post sends a body of unknown length, and checks that an application got all of it.
func (s site) post(status int, target, body string, headers ...string) {
	s.t.Helper()
	r := s.request("POST "+target, headers...)
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), -1
	w := httptest.NewRecorder()
	s.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })).ServeHTTP(w, r)
	if w.Code != status || status == 200 && w.Body.String() != body {
		s.t.Errorf("%.60q: got %d with %.80q, want %d", body, w.Code, w.Body, status)
	}
}

func TestKeysFromTheBody(t *testing.T) {
	s := siteWith(t,
		weir.Rule{Name: "json", Match: list("/json"), Key: list("json:user"), Limit: weir.Rates("1/h")},
		weir.Rule{Name: "form", Match: list("/form"), Key: list("form:user"), Limit: weir.Rates("1/h")})
	s.post(200, "/json", `{"user":"ann"}`, asJSON)
	s.post(200, "/json", `{"user":"ben"}`, asJSON)
	for _, body := range list(`{"user":" ANN "}`, `{"user":"x","user":"ann"}`, `{"\u0075ser":"ann"}`, `{"user":"y","USER":"ann"}`) {
		s.from(bob).post(429, "/json", body, asJSON)
	}
	equal(t, "by name", must(s.Allow(t.Context(), "json", "Ann")).Allowed, false)
	asked := weir.Request{Method: "POST", Target: "/json", Header: http.Header{"Content-Type": {"application/json"}}, Body: []byte(`{"user":"ann"}`)}
	equal(t, "by Decide", must(s.Decide(t.Context(), asked)).Outcome, weir.Limited)

	s.post(200, "/form", "user=ann&password=1", asForm)
	s.post(429, "/form", "--b\r\nContent-Disposition: form-data; name=\"user\"\r\n\r\nann\r\n--b--\r\n", "Content-Type: multipart/form-data; boundary=b")
	s.expectTimes(2, 200, "GET /form")
	s.expect(200, "OPTIONS /form", origin, "Access-Control-Request-Method: POST")
}

func TestBodiesWithoutAClearKeyAreRefused(t *testing.T) {
	rule := weir.Rule{Name: "r", Key: list("json:user"), Limit: weir.Rates("100/h")}
	trial := rule
	trial.Shadow = true
	for _, tt := range []struct {
		status       int
		target, body string
		headers      []string
	}{
		{413, "/", `{"user":"ann","pad":"` + strings.Repeat("x", 100<<10) + `"}`, nil},
		{415, "/", `{"user":"ann"}`, list("Content-Encoding: gzip")},
		{400, "/", `{"user":`, nil},
		{400, "/", `{}`, nil},
		{400, "/", ``, nil},
		{400, "/", `{"user":["ann"]}`, nil},
		{400, "/?user=ben", `{"user":"ann"}`, nil},
	} {
		siteWith(t, rule).post(tt.status, tt.target, tt.body, append(tt.headers, asJSON)...)
		siteWith(t, trial).post(200, tt.target, tt.body, append(tt.headers, asJSON)...)
	}
	siteWith(t, rule).expect(400, "GET /?user=ann")
}
