package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/weirlimit/weir/internal/testenv"
)

// The applications serve the same site: the files under root, /echo.php, which
// answers with the request's body, and /socket, which echoes a message.

func startGoSite(t *testing.T, root string) string {
	site := http.NewServeMux()
	site.Handle("/", http.FileServer(http.Dir(root)))
	site.Handle("/repo/", &cgi.Handler{Path: testenv.Program(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}})
	site.HandleFunc("/echo.php", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Client", r.Header.Get("X-Real-IP"))
		w.Write(body)
	})
	site.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			defer socket.Close(websocket.StatusGoingAway, "")
			kind, message, _ := socket.Read(r.Context())
			_ = socket.Write(r.Context(), kind, message) // the client notices
			_, _, _ = socket.Read(r.Context())           // until it leaves
		}
	})
	server := httptest.NewServer(site)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func startNodeSite(t *testing.T, root string) string {
	addr := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	testenv.Start(t, testenv.Program(t, "node"), filepath.Join(root, "server.js"), port, root).WaitPort(addr)
	return addr
}

// startPHPSite leaves the WebSocket to Node, as such sites do.
func startPHPSite(t *testing.T, root string) string {
	dir, addr, fpm := t.TempDir(), testenv.FreeAddr(t), testenv.FreeAddr(t)
	must(t, os.WriteFile(dir+"/fpm.conf", fmt.Appendf(nil, "[global]\nerror_log = %s/log\n[www]\nlisten = %s\npm = static\npm.max_children = 1\n", dir, fpm), 0o600))
	must(t, os.WriteFile(dir+"/nginx.conf", fmt.Appendf(nil, `daemon off; master_process off; pid pid; events {}
		http {
			access_log off; client_max_body_size 0; types { text/html html; }
			client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
			server {
				listen %s; root %s;
				location = /echo.php {
					fastcgi_pass %s;
					fastcgi_param SCRIPT_FILENAME $request_filename;
					fastcgi_param REQUEST_METHOD $request_method;
					fastcgi_param CONTENT_LENGTH $content_length;
				}
				location = /socket {
					proxy_pass http://%s; proxy_http_version 1.1;
					proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
				}
			}
		}`, addr, root, fpm, startNodeSite(t, root)), 0o600))
	testenv.Start(t, testenv.Program(t, "php-fpm"), "--nodaemonize", "--allow-to-run-as-root", "-y", dir+"/fpm.conf").WaitPort(fpm)
	testenv.Start(t, testenv.Program(t, "nginx"), "-p", dir, "-e", "stderr", "-c", "nginx.conf").WaitPort(addr)
	return addr
}

func TestRealClientsReachRealApplications(t *testing.T) {
	t.Parallel()
	root, noise := t.TempDir(), make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	must(t, os.CopyFS(root, os.DirFS("testdata/site")))
	git(t, root, "init", "-q", "repo")
	noiseFile := filepath.Join(root, "repo", "noise")
	must(t, os.WriteFile(noiseFile, noise, 0o600))
	git(t, root, "-C", "repo", "add", ".")
	git(t, root, "-C", "repo", "commit", "-qm", "Add noise")
	git(t, root, "-C", "repo", "update-server-info") // for the sites that serve it as files
	browser := startChromium(t)

	for name, start := range map[string]func(*testing.T, string) string{"Go": startGoSite, "Node": startNodeSite, "PHP": startPHPSite} {
		t.Run(name, func(t *testing.T) {
			addr, dir := testenv.FreeAddr(t), t.TempDir()
			testenv.Start(t, testenv.Weir(t), "serve", "--upstream", "http://"+start(t, root), "--listen", addr, "--limit", "1000/s").WaitPort(addr)
			url := "http://" + addr

			reader := openTab(browser, t)
			reader.open(strings.Replace(url, "127.0.0.1", "forge.test", 1))
			reader.shows("400000 bytes and hello")

			for _, how := range [][]string{{"--http1.0"}, {"-H", "Expect: 100-continue"}, {"-H", "Transfer-Encoding: chunked"}, {"--http2-prior-knowledge"}} {
				args := append([]string{"-sSfi", "--noproxy", "*", "-m", "60", "-H", "X-Real-IP: 192.0.2.1", "--data-binary", "@" + noiseFile, url + "/echo.php"}, how...)
				answer, err := exec.Command(testenv.Program(t, "curl"), args...).CombinedOutput()
				head, whole := bytes.CutSuffix(answer, noise)
				if head := strings.ToLower(string(head)); err != nil || !whole || !strings.Contains(head, "x-client: 127.0.0.1") || !strings.Contains(head, "ratelimit:") {
					t.Errorf("curl %s (%v) got %.300q", how, err, answer)
				}
			}

			git(t, dir, "clone", "-q", url+"/repo/.git", "copy")
			if cloned, err := os.ReadFile(filepath.Join(dir, "copy", "noise")); !bytes.Equal(cloned, noise) {
				t.Errorf("the clone differs (%v)", err)
			}

			socket, _, err := websocket.Dial(t.Context(), url+"/socket", nil) //nolint:bodyclose // the socket owns it
			must(t, err)
			defer socket.Close(websocket.StatusGoingAway, "")
			must(t, socket.Write(t.Context(), websocket.MessageText, []byte("ping")))
			if _, message, err := socket.Read(t.Context()); string(message) != "ping" {
				t.Errorf("the WebSocket gave %q (%v)", message, err)
			}
		})
	}
}
