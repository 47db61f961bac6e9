package replay

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"
)

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// outputs returns the report for a terminal, as JSON and as a page.
func outputs(t *testing.T, report *Report) (text, data, page string) {
	t.Helper()
	var textOut, pageOut strings.Builder
	encoded, err := json.Marshal(report)
	for _, err := range []error{err, report.WriteText(&textOut, Terminal{}), report.WriteHTML(&pageOut)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return textOut.String(), string(encoded), pageOut.String()
}

func TestTextReport(t *testing.T) {
	const rules = `rules:
  - {name: all, limit: 2/m, ban: 100s}
  - {name: trial, match: GET /a, limit: 1/m, shadow: true}
  - {name: keys, key: header:X-Key, limit: 1/m}
  - {name: unused, match: /b}`
	log := combined(every(time.Second, 4, logged{line: "GET /a", agent: "bot"})...) + "junk\n"
	text, data, page := outputs(t, runYAML(t, rules, log))
	want(t, "text", text, `4 requests from 1 client in standard input
2025-10-10 12:00:00 to 2025-10-10 12:00:03 UTC

As written, with shadow rules refusing nobody:
  refused 2 requests (50.0%) from 1 client (100%), 1 ban
If the shadow rules were enforced:
  refused 3 requests (75.0%) from 1 client (100%), 0 bans
Not replayable, and so not in the totals: keys.

all  2/1m by ip, ban 100s
  Matched 4 requests from 1 client
  Refused 2 requests (50.0%) from 1 client (100%), 1 ban
  Among the clients refused: 1 likely crawler, 0 others
  Peak in 1m for each client: median 4, p99 4, p99.9 4, max 4
  Smallest limit that spares 99% of clients: 4/1m; 99.9%: 4/1m

  Most refused  Refused  Requests  Bans  Top path  User agent
  192.0.2.1           2         4     1  /a        bot

trial (shadow)  1/1m by ip, on GET /a
  Matched 4 requests from 1 client
  Would refuse 3 requests (75.0%) from 1 client (100%), 0 bans
  Among the clients refused: 1 likely crawler, 0 others
  Peak in 1m for each client: median 4, p99 4, p99.9 4, max 4
  Smallest limit that spares 99% of clients: 4/1m; 99.9%: 4/1m

  Most refused  Refused  Requests  Bans  Top path  User agent
  192.0.2.1           3         4     0  /a        bot

keys  1/1m by header:X-Key
  This rule is not replayable: the log lacks the X-Key header.

unused  10/10s by ip, on /b
  Matched no request.

Skipped 1 line:
  standard input:5: in no known format: junk
`)
	wantText(t, data, `{"requests":4,"clients":1,"refused":2,"clients_refused":1,"bans":1,"denied":0,"skipped":1,`,
		`"if_enforced":{"refused":3,"clients_refused":1,"bans":0}`, `"shadow":false,"replayable":false,"reason":"the log lacks the X-Key header"}`)
	wantText(t, page, "not replayable: the log lacks the X-Key header", "If the shadow rules were enforced", "<code>4/1m</code>", "standard input:5", "1 request, 1 refused, 1 if enforced")
}

func TestTextFitsATerminal(t *testing.T) {
	long := strings.Repeat("x", 300)
	log := combined(every(time.Second, 2, logged{client: "10.0.0.1", line: "GET /" + long, agent: long})...) + long
	report := runYAML(t, "client: {trusted_proxies: private}\nrules: [{name: a, limit: 1/m}, {name: b, concurrency: {max: 1}}]", log)
	var text strings.Builder
	if err := report.WriteText(&text, Terminal{Width: 80}); err != nil {
		t.Fatal(err)
	}
	for line := range strings.SplitSeq(text.String(), "\n") {
		want(t, line, utf8.RuneCountInString(line) <= 80, true)
	}
}

func TestNoTotalsWhereNoRuleWasReplayed(t *testing.T) {
	text, _, page := outputs(t, runYAML(t, "rules: [{name: r, key: host, limit: 1/m}]", combined(logged{})))
	for _, output := range []string{text, page} {
		wantText(t, output, "No rule can be replayed")
		want(t, "says that none were refused", strings.Contains(output, "Refused"), false)
	}
}

func TestTextFromTheLogStaysText(t *testing.T) {
	const hostile = `\x1b[2J\"><img src=x onerror=alert(1)><script>` + "\xff\u202e\u009b\t"
	log := combined(every(time.Second, 2, logged{line: "GET /" + hostile, agent: hostile})...) + "\x1b[2J</td><script>\n"
	text, data, page := outputs(t, runYAML(t, "rules: [{name: <script>, limit: 1/m}]", log))
	for _, output := range []string{text, data, page} {
		if !utf8.ValidString(output) || strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("a control character is in %q", output)
		}
	}
	const shown = `\x1b[2J"><img src=x onerror=alert(1)><script>\xff\u202e\u009b\t`
	wantText(t, text, shown)

	document, err := html.Parse(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	var words strings.Builder
	for node := range document.Descendants() {
		if node.Type == html.TextNode {
			words.WriteString(node.Data)
		}
		want(t, "a script", node.Type == html.ElementNode && node.Data == "script", false)
		for _, attr := range node.Attr {
			want(t, fmt.Sprint("a link or a handler: ", attr), attr.Key == "src" || attr.Key == "href" || strings.HasPrefix(attr.Key, "on"), false)
		}
	}
	wantText(t, words.String(), shown, `\x1b[2J</td><script>`)
	want(t, "a value that the template refused", strings.Contains(page, "ZgotmplZ"), false)
}

func TestPagesOfAnySpan(t *testing.T) {
	for span := time.Second; span < 200*365*24*time.Hour/2; span *= 2 {
		report := runYAML(t, "rules: [{name: r, limit: 1/m}]", combined(logged{}, logged{at: span}))
		outputs(t, report)
		if ticks := len(ticksOf(report.Timeline)); ticks < 1 || ticks > maxTicks+1 || len(report.Timeline.Requests) > maxShownSteps {
			t.Errorf("%v has %d ticks and %d steps", span, ticks, len(report.Timeline.Requests))
		}
	}
}

func TestBar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		bar := NewBar(&out, 58)
		bar.Show(1, 8e6)
		want(t, "at once", out.String(), "")
		time.Sleep(time.Second)
		bar.Show(2e6, 8e6)
		time.Sleep(time.Second)
		bar.Show(3e6, 0)
		bar.Clear()
		time.Sleep(time.Second)
		bar.Show(4e6, 0)
		want(t, "later", out.String(), clearLine+"Replaying ██░░░░░░  25% of 8.0 MB, 3s left"+clearLine+"Replaying: 3.0 MB read"+clearLine)
	})
}
