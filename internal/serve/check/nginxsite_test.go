package check_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirlimit/weir/internal/testenv"
)

// nginxSite is what a site adds to the shipped files. In its lines APP stands
// for the echoing application and DIR for the folder of its files.
type nginxSite struct {
	weir         string
	http, server string
	files        map[string]string
}

const nginxConf = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr warn;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	include weir-http.conf;
	HTTP_LINES
	server {
		listen LISTEN;
		root DIR/www;
		include weir-server.conf;
		SERVER_LINES
	}
}`

func (s nginxSite) command(t *testing.T, addr string, args ...string) *exec.Cmd {
	t.Helper()
	dir := stage(t, "nginx", "127.0.0.1:8081", s.weir)
	conf := strings.NewReplacer("HTTP_LINES", s.http, "SERVER_LINES", s.server, "LISTEN", addr).Replace(nginxConf)
	conf = strings.NewReplacer("APP", startApplication(t), "DIR", dir).Replace(conf)
	if os.Geteuid() == 0 {
		conf = "user daemon;" + conf // never used without a master, but the default may not exist
	}
	writeFile(t, dir, "nginx.conf", conf)
	for name, text := range s.files {
		writeFile(t, dir, name, text)
	}
	return exec.Command(testenv.Program(t, "nginx"), append(args, "-p", dir, "-e", "stderr", "-c", filepath.Join(dir, "nginx.conf"))...)
}

// startNginx returns the site's URL. The test fails if nginx logs a warning of
// the kind that the shipped files could cause.
func startNginx(t *testing.T, s nginxSite) string {
	t.Helper()
	addr := testenv.FreeAddr(t)
	nginx := testenv.StartCmd(t, s.command(t, addr)).WaitPort(addr)
	t.Cleanup(func() {
		for _, sign := range []string{"uninitialized", "unexpected status", "could not build", "[alert]"} {
			if strings.Contains(nginx.Output(), sign) {
				t.Errorf("nginx logged %q", sign)
			}
		}
	})
	return "http://" + addr
}

// startFPM returns the address of a php-fpm.
func startFPM(t *testing.T) string {
	t.Helper()
	addr, dir := testenv.FreeAddr(t), t.TempDir()
	conf := writeFile(t, dir, "fpm.conf", "[global]\nerror_log = "+dir+"/log\n[www]\nlisten = "+addr+"\npm = static\npm.max_children = 2\n")
	startIn(t, dir, testenv.Program(t, "php-fpm"), "--nodaemonize", "--allow-to-run-as-root", "-y", conf).WaitPort(addr)
	return addr
}

// fastcgi returns the lines that pass a location to a php-fpm.
func fastcgi(addr string) string {
	return `
		fastcgi_pass ` + addr + `;
		fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;
		fastcgi_param REQUEST_METHOD $request_method;
		fastcgi_param REQUEST_URI $request_uri;
		fastcgi_param QUERY_STRING $query_string;
		fastcgi_param CONTENT_TYPE $content_type;
		fastcgi_param CONTENT_LENGTH $content_length;
		fastcgi_param REMOTE_ADDR $remote_addr;
		fastcgi_param SERVER_NAME $server_name;`
}

// sendRaw sends text that net/http would refuse to.
func sendRaw(t *testing.T, base, text string) reply {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(base, "http://"))
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	_, err = io.WriteString(conn, text)
	must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	line, _, _ := strings.Cut(text, "\r")
	return replyOf(t, line, response)
}
