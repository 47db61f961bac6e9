package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/config"
	"github.com/weirlimit/weir/internal/replay/accesslog"
)

var noon = time.Date(2025, 10, 10, 12, 0, 0, 0, time.UTC)

// logged is a line of a log. Whatever is unset gets a plain value.
type logged struct {
	at, took            time.Duration // at is when it ended, from noon
	client, line, agent string
	status              int
	headers             map[string][]string
}

func (l logged) filled() logged {
	l.client, l.line, l.status = cmp.Or(l.client, "192.0.2.1"), cmp.Or(l.line, "GET /"), cmp.Or(l.status, 200)
	return l
}

func combined(log ...logged) string {
	var text strings.Builder
	for _, l := range log {
		l = l.filled()
		fmt.Fprintf(&text, `%s - - [%s] "%s HTTP/1.1" %d 1 "-" "%s"`, l.client, noon.Add(l.at).Format("02/Jan/2006:15:04:05 -0700"), l.line, l.status, l.agent)
		for _, hops := range l.headers["X-Forwarded-For"] {
			fmt.Fprintf(&text, ` "%s"`, hops)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func caddy(log ...logged) string {
	var text strings.Builder
	for _, l := range log {
		l = l.filled()
		method, target, _ := strings.Cut(l.line, " ")
		headers := []byte("{}")
		if l.headers != nil {
			headers, _ = json.Marshal(l.headers)
		}
		at := noon.Add(l.at)
		fmt.Fprintf(&text, `{"ts":%d.%06d,"request":{"remote_ip":%q,"method":%q,"host":"a.example","uri":%q,"headers":%s},"duration":%g,"status":%d}`+"\n",
			at.Unix(), at.Nanosecond()/1000, l.client, method, target, headers, l.took.Seconds(), l.status)
	}
	return text.String()
}

// every returns n copies of l, a step apart.
func every(step time.Duration, n int, l logged) []logged {
	var log []logged
	for range n {
		log = append(log, l)
		l.at += step
	}
	return log
}

func parseRules(t testing.TB, yaml string) weir.Config {
	t.Helper()
	file, err := config.Parse("weir.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	return file.Limiter
}

func run(t testing.TB, cfg weir.Config, log string) *Report {
	t.Helper()
	report, err := Run(t.Context(), cfg, accesslog.Input{Paths: []string{"-"}, Stdin: strings.NewReader(log)})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func runYAML(t *testing.T, yaml, log string) *Report {
	t.Helper()
	return run(t, parseRules(t, yaml), log)
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
