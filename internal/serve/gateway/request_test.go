package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weirlimit/weir"
)

func echoTarget(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Host, " ", r.Method, " ", r.RequestURI)
}

var oddTargets = []string{
	"/", "/a?", "/a?b=1;c=2&&d=%zz&z&a", "/a%2fb%2F%41", "/a/../b/./c//d/", "/a;b=c", `/a"b|c{d}^\`, "/中文?q=中", "/\xff?\xfe",
	"/a#b?c#d", "//", "//a//b?c", "//a%2Fb", `//a"b|c?d`, "///中", "//evil.example/|", "/*", "/http://other/",
}

func TestTargetArrivesByteForByte(t *testing.T) {
	for _, back := range []string{h1, h1TLS, h2, h2c} {
		t.Run(back, func(t *testing.T) {
			r := rig{back: back}.start(t, echoTarget)
			for _, target := range oddTargets {
				expect(t, target, r.body(r.raw("GET "+target)), "Shop.Example:81 GET "+target)
			}
			for line, want := range map[string]string{
				"OPTIONS *":                     "Shop.Example:81 OPTIONS *",
				"GET http://other/a%2fb|?c;d":   "other GET /a%2fb|?c;d",
				"GET HTTPS://me:pw@other:1//a|": "other:1 GET //a|",
				"GET http://other":              "other GET /",
				"GET http://other?a/b":          "other GET /?a/b",
			} {
				expect(t, line, r.body(r.raw(line)), want)
			}
		})
	}
}

func TestMalformedTargetsDoNotReachTheApplication(t *testing.T) {
	app := func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the application got %s %s", r.Method, r.RequestURI)
	}
	r := rig{}.start(t, app)
	for line, want := range map[string]int{
		"GET *": 400, "GET http:login": 400, "GET x:/login": 400, "GET http:///login": 400, "GET login": 400,
		"CONNECT " + r.app.Listener.Addr().String(): 501, "CONNECT /rpc": 501,
	} {
		expect(t, line, r.raw(line).StatusCode, want)
	}

	r = rig{front: h2c}.start(t, app)
	request := r.request(http.MethodGet, "/", nil)
	request.URL.Opaque = "/login HTTP/1.1"
	expect(t, "a space in an HTTP/2 path", r.do(request).StatusCode, 400)
}

func TestOddRequestsDoNotEscapeRules(t *testing.T) {
	r := rig{config: weir.Config{Rules: []weir.Rule{
		{Name: "login", Match: []string{"/login"}, Limit: weir.Rates("1/h")},
		{Name: "keyed", Match: []string{"/keyed"}, Key: []string{"header:X-Key"}, Limit: weir.Rates("1/h")},
	}}}.start(t, echoTarget)
	expect(t, "the first", r.raw("GET /login").StatusCode, 200)
	for _, target := range []string{"/login/", "//login", "/LOGIN", "/%6cogin", "/a/../login", "/login;a", "/login#a", "/login?%zz", "http://other/login"} {
		expect(t, target, r.raw("GET "+target).StatusCode, 429)
	}
	hugeKey := "X-Key: " + strings.Repeat("k", 60<<10)
	expect(t, "a huge key", r.raw("GET /keyed", hugeKey).StatusCode, 200)
	expect(t, "the huge key again", r.raw("GET /keyed", hugeKey).StatusCode, 429)

	r = rig{config: weir.Config{Rules: []weir.Rule{{Name: "all", Limit: weir.Rates("1/h")}}}}.start(t, echoTarget)
	expect(t, "OPTIONS *", r.raw("OPTIONS *").StatusCode, 200)
	expect(t, "OPTIONS * again", r.raw("OPTIONS *").StatusCode, 429)
}

func echoHeaders(w http.ResponseWriter, r *http.Request) {
	var text strings.Builder
	_ = r.Header.Write(&text)
	io.WriteString(w, strings.ReplaceAll(text.String(), "\r\n", "|"))
}

func TestForwardingHeadersCannotBeForged(t *testing.T) {
	r := rig{}.start(t, echoHeaders)
	const want = "X-Forwarded-For: 127.0.0.1|X-Forwarded-Host: Shop.Example:81|X-Forwarded-Proto: http|X-Real-Ip: 127.0.0.1|X_own: kept|"
	for _, forged := range []string{
		"X-Forwarded-For: 192.0.2.1", "x-forwarded-proto: https", "X-Forwarded-Host: evil", "X-Forwarded-Port: 1", "X-Real-IP: 192.0.2.1",
		"Forwarded: for=192.0.2.1", "X_Forwarded_For: 192.0.2.1", "X-Forwarded_host: evil", "x_real_ip: 192.0.2.1", "X.Real.IP: 192.0.2.1",
		"Client-IP: 192.0.2.1", "CF-Connecting-IP: 192.0.2.1",
		"Connection: X-Forwarded-For, X-Real-IP, X-Forwarded-Proto, X-Forwarded-Host",
	} {
		expect(t, forged, r.body(r.raw("GET /", forged, "X_own: kept")), want)
	}
}

func TestATrustedProxyIsBelieved(t *testing.T) {
	r := rig{config: weir.Config{TrustedProxies: []string{"loopback"}}}.start(t, echoHeaders)
	got := r.body(r.raw("GET /", "X-Forwarded-For: 192.0.2.66, 203.0.113.7", "X-Forwarded-Proto: http, https", "X-Forwarded-Host: shop.example",
		"X-Forwarded-Port: 443", "X-Real-IP: 192.0.2.66", "X_Forwarded_For: 192.0.2.66", "Forwarded: for=192.0.2.66"))
	expect(t, "the headers", got,
		"X-Forwarded-For: 203.0.113.7|X-Forwarded-Host: shop.example|X-Forwarded-Port: 443|X-Forwarded-Proto: https|X-Real-Ip: 203.0.113.7|")
}

func TestTLSIsReported(t *testing.T) {
	r := rig{front: h2}.start(t, func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.Header.Get("X-Forwarded-Proto")) })
	response := r.get("/")
	expect(t, "the protocol", response.Proto+" "+r.body(response), "HTTP/2.0 https")
}

func TestNoUpgradeButWebSocketIsOffered(t *testing.T) {
	r := rig{}.start(t, func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.Header.Get("Upgrade")) })
	for offer, want := range map[string]string{"h2c": "", "websocket, h2c": "", "WebSocket": "WebSocket"} {
		expect(t, offer, r.body(r.raw("GET /", "Connection: Upgrade, HTTP2-Settings", "Upgrade: "+offer)), want)
	}
}

func TestNoViaNorAcceptEncodingIsAdded(t *testing.T) {
	eachProtocol(t, func(t *testing.T, setup rig) {
		r := setup.start(t, echoHeaders)
		request := r.request(http.MethodGet, "/", nil)
		request.Host, request.Header["User-Agent"] = "a", []string{""}
		got := strings.Replace(r.body(r.do(request)), "https", "http", 1)
		expect(t, "the headers", got, "X-Forwarded-For: 127.0.0.1|X-Forwarded-Host: a|X-Forwarded-Proto: http|X-Real-Ip: 127.0.0.1|")
	})
}
