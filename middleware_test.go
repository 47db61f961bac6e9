package weir_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weirlimit/weir"
)

func TestRoutesLeaveTheirNeighboursAlone(t *testing.T) {
	s := newSite(t, weir.Config{})
	mux := http.NewServeMux()
	mux.Handle("/a", s.Limit("shared", "2/h")(app))
	mux.Handle("/b", s.Limit("shared", "2/60m")(app))
	mux.Handle("/default", s.Route(weir.Rule{Name: "default"})(app))
	mux.Handle("/users/{id}", s.Route(weir.Rule{Name: "users", Key: list("param:id"), Limit: weir.Rates("1/h")})(app))
	mux.Handle("/free", app)
	s = s.serving(mux)

	s.expect(200, "/a")
	s.expect(200, "/b")
	equal(t, "error", s.SetRules(nil), nil)
	s.expect(429, "/a")
	s.expectTimes(20, 200, "/free")
	wantHeader(t, s.expect(200, "/default"), "RateLimit-Policy", `"default";q=10;w=10`)
	s.expect(200, "/users/a")
	s.expect(200, "/users/b")
	s.expect(429, "/users/A")
}

func TestBadRoutesPanicAtRegistration(t *testing.T) {
	s := siteWith(t, weir.Rule{Name: "configured", Limit: weir.Rates("1/s")})
	s.Limit("taken", "1/s")
	for want, register := range map[string]func(){
		"is not a rate":     func() { s.Limit("a", "often") },
		"has no name":       func() { s.Limit("", "1/s") },
		`"taken"): this`:    func() { s.Limit("taken", "2/s") },
		`"configured"): th`: func() { s.Limit("configured", "2/s") },
		"cannot guard":      func() { s.Route(weir.Rule{Name: "d", Direct: true}) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("panicked with %q, want %q in it", got, want)
				}
			}()
			register()
		}()
	}
	if s.SetRules([]weir.Rule{{Name: "taken", Limit: weir.Rates("3/s")}}) == nil {
		t.Error("SetRules gave a route's name other settings")
	}
}

func TestNestedMiddlewareChargesANameOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := siteWith(t, weir.Rule{Name: "all", Limit: weir.Rates("3/m")})
		other := newLimiter(t, weir.Config{})
		s = s.serving(s.Handler(other.Limit("all", "9/m")(s.Handler(s.Limit("all", "3/m")(s.Limit("inner", "2/m")(app))))))
		wantHeader(t, s.expect(200, "/"), "RateLimit", `"inner";r=1;t=60`, `"all";r=8;t=60`, `"all";r=2;t=60`)
		s.expect(200, "/")
		s.expect(429, "/")
	})
}

func TestHooks(t *testing.T) {
	internal := func(r *http.Request) bool { return r.Header.Get("Internal") != "" }
	s := newSite(t, weir.Config{
		Skip: func(r *http.Request) bool { return r.URL.Path == "/healthz" },
		OnRefuse: func(w http.ResponseWriter, _ *http.Request, d weir.Decision) {
			http.Error(w, d.Rule+" "+d.Outcome.String(), http.StatusTeapot)
		},
		Rules: []weir.Rule{{Name: "r", Limit: weir.Rates("1/h"), Skip: internal}},
	})
	var outcomes []string
	stop := s.Observe(func(e *weir.Event) { outcomes = append(outcomes, fmt.Sprint(e.Decision.Outcome, len(e.Verdicts))) })
	s.expect(200, "/")
	s.expect(200, "/healthz")
	s.expect(200, "/", "Internal: yes")
	w := s.expect(418, "/")
	equal(t, "body", w.Body.String(), "r limited\n")
	wantHeader(t, w, "Cache-Control", "no-store")
	stop()
	s.expect(418, "/")
	equal(t, "events", strings.Join(outcomes, ", "), "admitted 1, admitted 0, limited 1")
}

func TestOddTargetsEscapeNoRule(t *testing.T) {
	s := siteWith(t, weir.Rule{Name: "r", Match: list("/**"), Except: list("/static/**"), Limit: weir.Rates("1/h")})
	s.expect(200, "/")
	s.expectTimes(2, 200, "/static/a.css")
	for _, line := range []string{"OPTIONS *", "CONNECT example.com:443", "GET http://example.com", "GET http:login", "/static/../x", "/Static/a", "/static/%2e%2e/x"} {
		s.expect(429, line)
	}
}

func TestStreamsPassUnderCountStatus(t *testing.T) {
	lim := newLimiter(t, weir.Config{})
	finish := make(chan struct{})
	stream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			_, _ = io.WriteString(w, "data: hello\n")
			w.(http.Flusher).Flush()
		} else if conn, _, err := w.(http.Hijacker).Hijack(); err == nil {
			defer func() { _ = conn.Close() }()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\ndata: hello\n")
		}
		<-finish
	})
	server := httptest.NewServer(lim.Route(weir.Rule{Name: "r", Limit: weir.Rates("5/h"), Count: weir.Count{Status: []int{101, 200}}})(stream))
	for _, path := range []string{"/events", "/socket"} {
		response := must(server.Client().Get(server.URL + path))
		equal(t, path, must(bufio.NewReader(response.Body).ReadString('\n')), "data: hello\n")
		equal(t, "error", response.Body.Close(), nil)
	}
	close(finish)
	server.Close()
	equal(t, "remaining", must(lim.Status(t.Context(), "127.0.0.1")).Counters[0].Remaining, 3)
}

func TestRefuseLeavesNoTraceOfAnAdmittedRequest(t *testing.T) {
	s := siteWith(t, withBan(weir.Rule{Name: "r", Limit: weir.Rates("1/h")}))
	events := 0
	s.Observe(func(*weir.Event) { events++ })
	w := httptest.NewRecorder()
	equal(t, "refused", s.Refuse(w, s.request("/")), false)
	equal(t, "headers and events", len(w.Header())+events, 0)
	s.expect(200, "/")
	equal(t, "refused", s.Refuse(w, s.request("/")), true)
	equal(t, "status", w.Code, 403)
	equal(t, "events", events, 2)
}
