package weir_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weirlimit/weir"
)

func wantFault(t *testing.T, cfg weir.Config, path, mend string) {
	t.Helper()
	var fault *weir.ConfigError
	if err := cfg.Validate(); !errors.As(err, &fault) || fault.Path != path || !strings.Contains(fault.Problem, mend) {
		t.Errorf("got %v, want a fault at %s that says %q", err, path, mend)
	}
}

func TestFaultyRules(t *testing.T) {
	hour, all, one := []time.Duration{time.Hour}, list("/**"), weir.Concurrency{Max: 1}
	for _, tt := range []struct {
		rule       weir.Rule
		path, mend string
	}{
		{weir.Rule{}, "limit", "add one"},
		{weir.Rule{Name: "a\nb", Match: all}, "name", "cannot be printed"},
		{weir.Rule{Name: "first", Match: all}, "name", "its own"},
		{weir.Rule{Match: list("/", "login")}, "match[1]", "has no path"},
		{weir.Rule{Match: all, Direct: true}, "direct", "matches no request"},
		{weir.Rule{Limit: []weir.Rate{{Window: time.Second}}}, "limit[0]", "deny"},
		{weir.Rule{Limit: weir.Rates("1/m", "2/60s")}, "limit[1]", "window 1m"},
		{weir.Rule{Match: all, Cost: 11}, "cost", "never fit"},
		{weir.Rule{Match: all, Algorithm: weir.Bucket, Burst: 2, Cost: 3}, "cost", "never fit"},
		{weir.Rule{Match: all, Burst: 2}, "burst", "algorithm: bucket"},
		{weir.Rule{Limit: weir.Rates("1/y"), Algorithm: weir.Bucket, Burst: 1000}, "burst", "refill"},
		{weir.Rule{Match: all, Algorithm: "leaky"}, "algorithm", "sliding"},
		{weir.Rule{Match: all, Key: list("ip", "user")}, "key[1]", "value:NAME"},
		{weir.Rule{Match: list("/{id}"), Key: list("param:user")}, "key[0]", "add {user}"},
		{weir.Rule{Match: all, Key: list("header:")}, "key[0]", "no name"},
		{weir.Rule{Match: all, Key: list("path", "header:host"), Ban: hour}, "ban", "everyone"},
		{weir.Rule{Match: all, Ban: []time.Duration{time.Hour, 0}}, "ban[1]", "from 1ms"},
		{weir.Rule{Match: all, Forget: time.Hour}, "forget", "no ban"},
		{weir.Rule{Concurrency: one, Ban: hour}, "ban", "without a limit"},
		{weir.Rule{Concurrency: one, Direct: true}, "concurrency", "never sees"},
		{weir.Rule{Concurrency: weir.Concurrency{Queue: 1}}, "concurrency.max", "at least 1"},
		{weir.Rule{Match: all, Count: weir.Count{Status: []int{4010}}}, "count.status[0]", "100 to 599"},
		{weir.Rule{Match: all, When: []weir.Condition{{}}}, "when[0]", "empty"},
		{weir.Rule{Match: all, Unless: []weir.Condition{{IP: list("10.0.0.0/33")}}}, "unless[0].ip[0]", "CIDR"},
		{weir.Rule{Match: all, Response: weir.Response{Status: 200}}, "response.status", "400 to 599"},
		{weir.Rule{Match: all, Response: weir.Response{ContentType: "text/html\r\nX: y"}}, "response.content_type", "media type"},
		{weir.Rule{Match: all, OnFailure: "open"}, "on_failure", "local, allow or deny"},
	} {
		if tt.rule.Name == "" {
			tt.rule.Name = "second"
		}
		wantFault(t, weir.Config{Rules: []weir.Rule{{Name: "first", Match: all}, tt.rule}}, "rules[1]."+tt.path, tt.mend)
	}
}

func TestFaultySettings(t *testing.T) {
	wantFault(t, weir.Config{Deny: list("10.0.0.1", "10.0.0")}, "deny[1]", "CIDR")
	wantFault(t, weir.Config{TrustedProxies: list("all")}, "client.trusted_proxies[0]", "loopback or private")
	wantFault(t, weir.Config{ClientHeader: "A, B"}, "client.header", "one header")
	wantFault(t, weir.Config{IPv6Prefix: 129}, "client.ipv6_prefix", "1 to 128")
	wantFault(t, weir.Config{Headers: "all"}, "headers", "both")
	wantFault(t, weir.Config{CORSOrigins: list("app.example")}, "cors_origins[0]", "scheme")
	wantFault(t, weir.Config{MaxMemory: 256}, "store.max_memory", "64KB")
}

func TestRulesAreCopied(t *testing.T) {
	rules := []weir.Rule{{Name: "r", Limit: weir.Rates("1/h"), Count: weir.Count{Status: []int{401}}}}
	s := siteWith(t, rules...)
	rules[0].Count.Status[0], s.Rules()[0].Count.Status[0] = 500, 500
	s.expect(401, "/", fails)
	s.expect(429, "/")
}

func TestParseRate(t *testing.T) {
	for text, want := range map[string]string{
		"10/10s": "10/10s", "100/m": "100/1m", "5/min": "5/1m", "1000/hour": "1000/1h", "1/500ms": "1/500ms",
		"10r/s": "10/1s", " 10 / Day ": "10/1d", "3/1h30m": "3/90m", "2 / 5 Minutes": "2/5m", "1/1.5s": "1/1500ms",
	} {
		equal(t, text, must(weir.ParseRate(text)).String(), want)
	}
	for text, want := range map[string]string{
		"10": "not a rate", "1.5/s": "whole number", "-1/s": "not a rate", "0/s": "deny", "10/60": "a unit", "10/": "a unit",
		"10/fortnight": "a unit", "10/m, 100/h": "list", "1/0s": "from 1ms", "99999999999999999999/s": "from 1 to", "1/999y": "too long",
	} {
		if _, err := weir.ParseRate(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q in it", text, err, want)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	for _, seed := range list("10/10s", "10 / Day", "1r/1.0005ms", "3/1h 30m") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rate, err := weir.ParseRate(text); err == nil {
			equal(t, "read back", must(weir.ParseRate(rate.String())), rate)
		}
	})
}

func TestNamesMayHoldJoiners(t *testing.T) {
	equal(t, "error", weir.Config{Rules: []weir.Rule{{Name: "👩\u200d💻", Match: list("/")}}}.Validate(), nil)
}
