package check_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirlimit/weir/internal/testenv"
)

const (
	protectAll = "location / { include weir-location.conf; proxy_pass http://APP; }\n"
	password   = "auth_basic site; auth_basic_user_file DIR/users;"
	signedIn   = "Authorization: Basic YWxpY2U6c2VjcmV0" // alice:secret
)

var pages = map[string]string{"users": "alice:{PLAIN}secret\n", "www/page.html": "page", "www/403.html": "site's 403", "www/404.html": "site's 404", "www/empty/.keep": ""}

// startSite starts weir with rules, and nginx with s.
func startSite(t *testing.T, rules string, s nginxSite) (*listener, client) {
	t.Helper()
	l := startListener(t, rules)
	s.weir = l.addr
	return l, clientOf(t, startNginx(t, s), "127.0.0.2")
}

func TestNginxSendsAnyStatus(t *testing.T) {
	t.Parallel()
	rules := "rules:\n"
	for status := 400; status <= 599; status++ {
		rules += fmt.Sprintf("  - {name: r%d, match: /%[1]d, limit: 1/m, response: {status: %[1]d, body: no %[1]d}}\n", status)
	}
	_, c := startSite(t, rules, nginxSite{server: "proxy_intercept_errors on; error_page 404 429 500 502 /404.html;" + protectAll, files: pages})
	for status := 400; status <= 599; status++ {
		path := "/" + strconv.Itoa(status)
		c.get(path).want(200)
		c.get(path).want(status, "Retry-After: 60").wantBody("no " + path[1:])
	}
}

func TestNginxChargesOnceThroughRedirects(t *testing.T) {
	t.Parallel()
	l, c := startSite(t, "rules: [{name: all, limit: 5/m}]", nginxSite{
		server: `
			include weir-headers.conf;
			index index.php;
			location / { include weir-location.conf; try_files $uri $uri/ /index.php?$args; }
			location /named { include weir-location.conf; try_files $uri @application; }
			location @application { include weir-location.conf; proxy_pass http://APP; }
			location /gone { include weir-location.conf; error_page 404 = /; }
			location /own-403 { error_page 403 = /index.php; include weir-location.conf; }
			location ~ \.php$ { include weir-location.conf; ` + fastcgi(startFPM(t)) + ` }`,
		files: map[string]string{"www/index.php": `<?php echo "php $_SERVER[REQUEST_METHOD] ", file_get_contents("php://input");`},
	})
	form := strings.Repeat("a=b&", 50_000)
	c.post("/users/1", form).want(200, `RateLimit: "all";r=4;t=60`, `RateLimit-Policy: "all";q=5;w=60`).wantBody("php POST " + form)
	c.get("/").want(200, `RateLimit: "all";r=3;t=60`).wantBody("php GET ")
	c.get("/gone").want(200, `RateLimit: "all";r=2;t=60`).wantBody("php GET ")
	c.get("/named").want(200, `RateLimit: "all";r=1;t=60`).wantText("application")
	c.get("/index.php").want(200, `RateLimit: "all";r=0;t=60`, "X-RateLimit-Limit: ")
	const seen = "127.0.0.2/32 GET 127.0.0.1 "
	l.wantDecided(t, "127.0.0.2/32 POST 127.0.0.1 /users/1", seen+"/", seen+"/gone", seen+"/named", seen+"/index.php")
	for _, path := range []string{"/users/1", "/", "/gone", "/named", "/index.php"} {
		c.get(path).want(429, "Retry-After: 60", `RateLimit: "all";r=0;t=60`)
	}
	c.get("/own-403").want(403).wantText("nginx") // and not the application, by a second answer
}

func TestNginxWhileWeirIsAway(t *testing.T) {
	t.Parallel()
	for name, addr := range map[string]string{"down": testenv.FreeAddr(t), "hung": hungAddr(t)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := clientOf(t, startNginx(t, nginxSite{weir: addr, files: pages, server: `
				error_page 403 502 504 /404.html;
				location /strict { include weir-location.conf; ` + documented(t, "nginx.md", "$weir_required") + ` proxy_pass http://APP; }
				location /private { include weir-location.conf; ` + password + ` }` + protectAll,
			}), "127.0.0.2")
			c.http.Timeout = 15 * time.Second // nginx's own is a minute
			c.post("/", "whole").want(200).wantBody(echoed("POST", "/", "whole"))
			c.get("/strict").want(503)
			c.get("/private").want(401)
		})
	}
}

func TestNginxRefusesToStartWhereAccessWouldWiden(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]nginxSite{
		"satisfy":      {server: "location / { satisfy any; allow 192.0.2.1; deny all; include weir-location.conf; }"},
		"auth_request": {server: "location / { include weir-location.conf; auth_request /sso; }"},
		"in server":    {server: "auth_request /sso;" + protectAll},
		"in http":      {http: "auth_request /sso;", server: protectAll},
		"whole server": {server: "include weir-location.conf;"},
	} {
		s.weir = testenv.FreeAddr(t)
		if output, err := s.command(t, testenv.FreeAddr(t), "-t").CombinedOutput(); err == nil || !strings.Contains(string(output), "is duplicate") {
			t.Errorf("%s: nginx -t gave %v:\n%s", name, err, output)
		}
	}
}

func TestNginxServerFileTurnsNothingOn(t *testing.T) {
	t.Parallel()
	l, c := startSite(t, oneAMinute, nginxSite{files: pages, server: "include weir-headers.conf; error_page 404 /404.html;"})
	c.get("/page.html").want(200, "RateLimit: ")
	c.get("/.weir/ask").want(404)
	c.get("/missing").want(404).wantBody("site's 404")
	l.wantDecided(t)
}

func TestNginxAdmissionGrantsNoAccess(t *testing.T) {
	t.Parallel()
	_, c := startSite(t, "rules: [{name: all, match: /public, limit: 1/m}]", nginxSite{files: pages, server: `
		satisfy any;` + password + `
		location /denied { include weir-location.conf; deny all; }
		location /empty { include weir-location.conf; }
		location /public { include weir-location.conf; auth_basic off; proxy_pass http://APP; }
		location /own { include weir-location.conf; proxy_intercept_errors on; proxy_pass http://APP; }` + protectAll,
	})
	c.get("/").want(401, `WWW-Authenticate: Basic realm="site"`)
	c.get("/", signedIn).want(200)
	c.get("/denied", signedIn, "Weir-Refusal: status=418").want(403, "Retry-After: ")
	c.get("/empty/", signedIn).want(403)
	c.get("/own/401", signedIn).want(401)
	c.get("/own/403", signedIn).want(403)
	c.get("/public").want(200)
	c.get("/public").want(429)
}

func TestNginxKeepsTheSitesHeaders(t *testing.T) {
	t.Parallel()
	_, c := startSite(t, oneAMinute, nginxSite{http: "add_header X-Frame-Options DENY always;", server: protectAll})
	c.get("/").want(200, "X-Frame-Options: DENY", "RateLimit: ")
	c.get("/").want(429, "X-Frame-Options: DENY", `RateLimit: "all";r=0;t=60`)

	_, c = startSite(t, "headers: legacy\n"+oneAMinute, nginxSite{server: documented(t, "nginx.md", "weir-headers.conf", "weir/", "") + protectAll})
	c.get("/").want(200, "X-Frame-Options: DENY", "X-RateLimit-Limit: 1", "X-RateLimit-Remaining: 0", "RateLimit: ")
	c.get("/").want(429, "X-Frame-Options: DENY", "X-RateLimit-Limit: 1")
}

func TestNginxQuestionIgnoresTheSitesSettings(t *testing.T) {
	t.Parallel()
	_, c := startSite(t, "rules: [{name: all, limit: 2/m}]", nginxSite{
		http: `proxy_cache_path DIR/cache keys_zone=site:1m; proxy_cache site; proxy_cache_key same; proxy_cache_valid any 1h;
			proxy_ignore_headers Cache-Control; proxy_buffers 8 4k; proxy_busy_buffers_size 8k; proxy_temp_file_write_size 8k;
			proxy_set_header Host $host; recursive_error_pages on; map_hash_bucket_size 128;`,
		server: "if (!-e $request_filename) { rewrite ^ /front last; }" + protectAll,
	})
	c.get("/a").want(200).wantBody(echoed("GET", "/front", ""))
	c.get("/a").want(200)
	c.get("/a").want(429, "Retry-After: 60")
}

func TestNginxOddRequestsDodgeNothing(t *testing.T) {
	t.Parallel()
	l, c := startSite(t, `rules: [{name: login, match: POST site.example/login, limit: 1/m}]`, nginxSite{
		http: "large_client_header_buffers 4 128k; client_max_body_size 1g;", server: protectAll,
	})
	const login = "POST /login HTTP/1.1\r\nHost: site.example\r\n"
	sendRaw(t, c.base, login+"\r\n").want(200)
	for _, request := range []string{
		"POST /a/../%6cogin#x HTTP/1.1\r\nHost: SITE.example.:80\r\n\r\n",
		"POST http://site.example/login HTTP/1.1\r\nHost: other.example\r\n\r\n",
		login + "Upgrade: websocket\r\nConnection: upgrade\r\nExpect: nothing\r\n\r\n",
		login + "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n",
		login + "Content-Length: 500000000\r\n\r\n", // refused without waiting for the upload
	} {
		sendRaw(t, c.base, request).want(429)
	}
	sendRaw(t, c.base, login+"X-Note: \x01\r\n\r\n").want(400)
	sendRaw(t, c.base, "GET / HTTP/1.0\r\nWeir-Host: forged.example\r\n\r\n").want(200)
	if host := l.events[len(l.events)-1].Host; host != "" {
		t.Errorf("a request without a host was seen as one to %q", host)
	}
}

// The facts under "What nginx leaves to you" in docs/nginx.md.
func TestNginxInheritance(t *testing.T) {
	t.Parallel()
	_, c := startSite(t, "rules: [{name: all, key: [ip, path], limit: 1/m}]", nginxSite{files: pages, server: `
		error_page 403 /403.html;
		error_page 404 /404.html;
		location /hidden { include weir-location.conf; }
		` + documented(t, "nginx.md", "recursive_error_pages", "weir/", "", "location /", "location /empty") + `
		location /return { include weir-location.conf; return 200 hello; }
		location /late { include weir-location.conf; try_files /none @late; }
		location @late { return 200 hello; }
		location /unprotected { error_page 404 = /outer/inner; }
		location /outer {
			include weir-location.conf;
			location /outer/inner { proxy_pass http://APP; }
			location /outer/pages { error_page 404 /404.html; proxy_pass http://APP; }
			location /outer/open { satisfy any; deny all; proxy_pass http://APP; }
			location /outer/shut { satisfy any; deny all; auth_request off; proxy_pass http://APP; }
		}`,
	})
	c.get("/hidden").want(404).wantText("nginx")
	c.get("/empty/missing").want(404).wantBody("site's 404")
	c.get("/empty/").want(403).wantBody("site's 403")
	for path, second := range map[string]int{"/return": 200, "/late": 429, "/outer/inner": 429, "/outer/pages": 403, "/unprotected": 403} {
		c.get(path).want(200)
		c.get(path).want(second)
	}
	c.get("/outer/open").want(200)
	c.get("/outer/shut").want(403)
}
