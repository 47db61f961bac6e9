package accesslog

import (
	"fmt"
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

const (
	sentTarget = `/a%20b/"é"?q=\1`
	sentAgent  = "a \"b\" \\ \xc3\xa9"
	sent       = "POST " + sentTarget + " HTTP/1.1\r\nHost: a.example\r\nUser-Agent: " + sentAgent +
		"\r\nX-Forwarded-For: 203.0.113.7, 10.0.0.1\r\nX-Api-Key: k\r\nCookie: a=b; sid=s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
	tlsHello = "\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n"

	agentFields     = " Referer User-Agent=" + sentAgent
	forwardedFields = agentFields + " X-Forwarded-For=203.0.113.7, 10.0.0.1"
)

func send(t *testing.T, addr, text string) (answer string) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	io.WriteString(conn, text)
	got, _ := io.ReadAll(conn) // the server may reset the connection
	return string(got)
}

// unescaped is for the servers that log a path in their own spelling.
func unescaped(target string) string { return string(unhex([]byte(target), '%')) }

// wantLogged waits for a log's lines, of which one must be the request that was sent.
func wantLogged(t *testing.T, path, format string, skipped int, since time.Time, wantFields string) {
	t.Helper()
	in := Input{Paths: []string{path}}
	if format != "" {
		in.Format = mustParse(t, format)
	}
	testenv.Eventually(t, "the lines of "+path, func() bool {
		text, _ := os.ReadFile(path)
		return strings.Count(string(text), "\n") >= 1+skipped
	})
	var entries []Entry
	sum, err := Merge(t.Context(), in, everything, func(e *Entry) error { entries = append(entries, *e); return nil })
	if err != nil || len(entries) != 1 || sum.Skipped.Count != skipped {
		t.Fatalf("%s: got %+v, %+v, %v", path, entries, sum, err)
	}
	e := &entries[0]
	if e.Peer.String() != "127.0.0.1" || e.Method != http.MethodPost || unescaped(e.Target) != unescaped(sentTarget) || e.Status != 401 ||
		e.Time < since.Truncate(time.Second).UnixMicro() || e.Time > time.Now().UnixMicro() ||
		e.Duration > time.Since(since).Microseconds()+10_000 || describeFields(e) != wantFields {
		t.Errorf("%s:\n got %s\nwant the fields%s", path, describe(e), wantFields)
	}
}

func TestLogsOfRealNginx(t *testing.T) {
	t.Parallel()
	const common = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent`
	formats := []struct{ format, fields string }{
		{`'` + common + `'`, " method query status"},
		{`'` + common + ` "$http_referer" "$http_user_agent"'`, " method query status" + agentFields},
		{`'` + common + ` "$http_referer" "$http_user_agent" "$http_x_forwarded_for"'`, " method query status" + forwardedFields},
		{`escape=json '{"time_local":"$time_local","remote_addr":"$remote_addr","request":"$request","status":"$status","request_time":"$request_time","http_referrer":"$http_referer","http_user_agent":"$http_user_agent"}'`,
			" method query status" + agentFields},
		{`escape=json '{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr","request_method":"$request_method","request_uri":"$request_uri","uri":"$uri","status":$status,"http_host":"$http_host","cookie_sid":"$cookie_sid"}'`,
			" method host=a.example query status sid=s"},
		{`escape=json '{"msec":$msec,"remote_addr":"$remote_addr","request":"$request","host":"$host","status":$status,"request_time":$request_time,"http_referer":"$http_referer","http_user_agent":"$http_user_agent","http_x_forwarded_for":"$http_x_forwarded_for","http_x_api_key":"$http_x_api_key","http_cookie":"$http_cookie"}'`,
			" method host=a.example query status duration" + forwardedFields + " X-Api-Key=k sid=s"},
		// Nginx Proxy Manager's two.
		{`'[$time_local] $upstream_cache_status $upstream_status $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] [Sent-to $server_addr] "$http_user_agent" "$http_referer"'`,
			" method host=a.example query status" + agentFields},
		{`'[$time_local] $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] "$http_user_agent" "$http_referer"'`,
			" method host=a.example query status" + agentFields},
		{`'$http_x_forwarded_for ` + common + ` "$http_referer" "$http_user_agent"'`, " method query status" + forwardedFields},
	}
	known := len(formats)
	formats = append(formats, []struct{ format, fields string }{
		{`'$msec|$remote_addr:$remote_port|$request_method|$scheme://$host$request_uri|$status|'` + "\n  " + `'$request_time|$http_x_api_key|$http_user_agent'`,
			" method host=a.example query status duration User-Agent=" + sentAgent + " X-Api-Key=k"},
		{`"$time_local $remote_addr $http_x_forwarded_for $status\t\"$request\" ${cookie_sid}"`, " method query status X-Forwarded-For=203.0.113.7, 10.0.0.1 sid=s"},
		{`escape=json '{"who":"$remote_addr","when":"$time_iso8601","what":"$request","how":$status,"with":"$http_user_agent"}'`,
			" method query status User-Agent=" + sentAgent},
	}...)
	syslog, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer syslog.Close()
	dir, addr := t.TempDir(), testenv.FreeAddr(t)
	conf := "daemon off; master_process off; pid pid; events {} http {\n"
	for _, kind := range strings.Fields("client_body proxy fastcgi uwsgi scgi") {
		conf += kind + "_temp_path temp;\n"
	}
	for i, f := range formats {
		conf += fmt.Sprintf("log_format f%d %s; access_log %[1]d.log f%[1]d;\n", i, f.format)
	}
	conf += "access_log syslog:server=" + syslog.LocalAddr().String() + " f1;\n"
	conf += "server { listen " + addr + "; return 401; } }"
	cmd := exec.Command(testenv.Program(t, "nginx"), "-p", dir, "-e", "stderr", "-c", save(t, conf)[0])
	cmd.Env = append(os.Environ(), "TZ=XXX-5:30")
	testenv.StartCmd(t, cmd).WaitPort(addr)

	since := time.Now()
	send(t, addr, tlsHello)
	send(t, addr, sent)
	for i, f := range formats {
		path := filepath.Join(dir, fmt.Sprint(i, ".log"))
		if i < known {
			wantLogged(t, path, "", 1, since, f.fields)
		}
		wantLogged(t, path, "log_format main "+f.format+";", 1, since, f.fields)
	}
	packet := make([]byte, 4096)
	_ = syslog.SetDeadline(time.Now().Add(time.Minute))
	var lines string
	for range 2 {
		n, _, err := syslog.ReadFrom(packet)
		if err != nil {
			t.Fatal(err)
		}
		lines += string(packet[:n]) + "\n"
	}
	wantLogged(t, save(t, lines)[0], "", 1, since, formats[1].fields)
}

func TestLogsOfRealCaddy(t *testing.T) {
	t.Parallel()
	const (
		timed   = " method host=a.example query status duration" + forwardedFields + " X-Api-Key=k"
		untimed = " method host=a.example query status" + forwardedFields + " X-Api-Key=k"
	)
	formats := []struct{ options, fields string }{
		{"", timed},
		{"time_format unix_milli_float", timed},
		{"time_format unix_nano\nduration_format nano", timed},
		{"time_format iso8601\nduration_format string", timed},
		{"time_format rfc3339", untimed},
		{"time_format wall", untimed},
		{"time_format common_log", untimed},
		{"", timed + " sid=s"}, // with log_credentials
	}
	dir := t.TempDir()
	var sites string
	var addrs []string
	for i, f := range formats {
		port := testenv.FreePort(t)
		addrs = append(addrs, fmt.Sprint("127.0.0.1:", port))
		sites += fmt.Sprintf("http://:%d {\nbind 127.0.0.1\nrespond 401\nlog {\noutput file %s/%d.log\nformat json {\n%s\n}\n}\n}\n", port, dir, i, f.options)
	}
	conf := "{\nadmin off\nauto_https off\nservers " + addrs[len(addrs)-1] + " {\nlog_credentials\n}\n}\n" + sites
	cmd := exec.Command(testenv.Program(t, "caddy"), "run", "--adapter", "caddyfile", "--config", save(t, conf)[0])
	cmd.Env = append(os.Environ(), "HOME="+dir, "XDG_CONFIG_HOME="+dir, "XDG_DATA_HOME="+dir)
	caddy := testenv.StartCmd(t, cmd)

	since := time.Now()
	for i, f := range formats {
		caddy.WaitPort(addrs[i])
		send(t, addrs[i], sent)
		wantLogged(t, filepath.Join(dir, fmt.Sprint(i, ".log")), "", 0, since, f.fields)
	}
}
