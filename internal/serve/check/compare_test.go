package check_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weirlimit/weir/internal/testenv"
)

// guardedSites use what nginx has for keeping people out, in the ways in which
// one block inherits it from another.
var guardedSites = map[string]nginxSite{
	"in locations": {
		http: `error_page 403 /403.html; error_page 404 /404.html; add_header X-Frame-Options DENY always; client_max_body_size 8;
			limit_req_zone $binary_remote_addr zone=site:1m rate=1r/m; limit_req zone=site burst=69 nodelay;`,
		server: `
			if ($uri = /tls-only) { set $insecure $scheme; }
			if ($insecure = http) { return 403; }
			uninitialized_variable_warn off;
			location /outer {
				location /outer/admin { satisfy any; allow 127.0.0.1; deny all; ` + password + ` proxy_pass http://APP; }
				location /outer/sso { auth_request /sso; location /outer/sso/inner { proxy_pass http://APP; } }
			}
			location = /sso { internal; if ($http_authorization) { return 204; } return 401; }
			location /local { allow 127.0.0.1; allow unix:; deny all; proxy_pass http://APP; }
			location /read-only { limit_except GET { deny all; } proxy_pass http://APP; }
			location /upload { client_max_body_size 1m; proxy_pass http://APP; }
			location /own { proxy_intercept_errors on; proxy_pass http://APP; }
			location /moved { return 301 /page.html; }
			location /tls-only { proxy_pass http://APP; }
			location /broken { proxy_pass http://unix:DIR/none.sock; }
			location /dropped { return 444; }`,
	},
	"in http": {
		http: "satisfy any; allow 127.0.0.1; deny all; auth_request /sso;" + password,
		server: `
			location = /sso { internal; return 401; }
			location /outer { auth_basic off; auth_request off; allow all; proxy_pass http://APP; }
			location /local { satisfy all; auth_basic off; auth_request off; proxy_pass http://APP; }`,
	},
}

var guardedPaths = []string{
	"/page.html", "/missing", "/empty", "/empty/", "/outer/admin", "/outer/sso/inner", "/sso", "/local",
	"/read-only", "/upload", "/own/403", "/moved", "/tls-only", "/broken",
}

// survey asks for every path in several ways, all at once, and sums up each answer.
func survey(t *testing.T, n nginx) []string {
	stranger := clientOf(t, n.url, "127.0.0.2")
	ways := []struct {
		client
		method, body string
		headers      []string
	}{
		{stranger, http.MethodGet, "", []string{"Weir-Client: 127.0.0.1", "X-Forwarded-For: 127.0.0.1", "X-Forwarded-Proto: https"}},
		{stranger, http.MethodPost, "more than eight bytes", []string{signedIn}},
		{n.secureClient(t, "127.0.0.2"), http.MethodGet, "", []string{signedIn}},
		{clientOf(t, n.url, "127.0.0.1"), http.MethodGet, "", nil},
	}
	answers := make([]string, len(ways)*len(guardedPaths))
	var all sync.WaitGroup
	for i := range answers {
		way, path := ways[i%len(ways)], guardedPaths[i/len(ways)]
		all.Go(func() {
			r := way.do(way.method, path, way.body, way.headers...)
			answers[i] = fmt.Sprintf("way %d, %s: %d %q %q %q %q", i%len(ways), r.what, r.status,
				strings.TrimPrefix(r.header.Get("Location"), way.base), r.header["Www-Authenticate"], r.header["X-Frame-Options"], r.body)
		})
	}
	all.Wait()
	if response, err := stranger.http.Get(n.url + "/dropped"); err == nil {
		return slices.Concat(answers, []string{replyOf(t, "/dropped", response).body})
	}
	return answers
}

func TestNginxAnswersTheSameWithWeir(t *testing.T) {
	t.Parallel()
	for name, site := range guardedSites {
		site.files = pages
		site.layout, site.weir = withoutWeir, "unused"
		want := survey(t, startNginx(t, site))
		for state, addr := range map[string]string{"up": startListener(t, "rules: [{name: all, limit: 999/m}]").addr, "down": testenv.FreeAddr(t), "hung": hungAddr(t)} {
			for _, layout := range layouts {
				site.layout, site.weir = layout, addr
				site := site
				t.Run(name+"/"+string(layout)+"/"+state, func(t *testing.T) {
					t.Parallel()
					got := survey(t, startNginx(t, site))
					equal(t, "answers", fmt.Sprint(len(got)), fmt.Sprint(len(want)))
					for i := range min(len(got), len(want)) {
						equal(t, "answer", got[i], want[i])
					}
				})
			}
		}
	}
}
