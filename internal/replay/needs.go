package replay

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/replay/accesslog"
)

// needsOf returns what a log must record for the rule to be replayed, beyond
// the client, the time and the path.
func needsOf(rule weir.Rule) []accesslog.Field {
	var needs []accesslog.Field
	for _, pattern := range slices.Concat(rule.Match, rule.Except, rule.Count.Match) {
		front, _, _ := strings.Cut(strings.TrimSpace(pattern), "/")
		space := strings.LastIndexAny(front, " \t")
		if space >= 0 {
			needs = append(needs, accesslog.Field{Kind: accesslog.Method})
		}
		if front[space+1:] != "" {
			needs = append(needs, accesslog.Field{Kind: accesslog.Host})
		}
	}
	for _, part := range rule.Key {
		needs = appendNeed(needs, part)
	}
	for _, c := range slices.Concat(rule.When, rule.Unless) {
		if len(c.UserAgent) > 0 {
			needs = appendNeed(needs, "header:User-Agent")
		}
		needs = appendNames(needs, "header", c.Header, c.HeaderIn)
		needs = appendNames(needs, "query", c.Query, c.QueryIn)
		needs = appendNames(needs, "cookie", c.Cookie, c.CookieIn)
		needs = appendNames(needs, "value", c.Value, c.ValueIn)
	}
	if len(rule.Count.Status) > 0 {
		needs = append(needs, accesslog.Field{Kind: accesslog.Status})
	}
	if rule.Concurrency.Max > 0 {
		needs = append(needs, accesslog.Field{Kind: accesslog.Duration})
	}
	return needs
}

func appendNames(needs []accesslog.Field, kind string, one map[string]string, several map[string][]string) []accesslog.Field {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(one)), slices.Sorted(maps.Keys(several))) {
		needs = appendNeed(needs, kind+":"+name)
	}
	return needs
}

var kindsOfParts = map[string]accesslog.Kind{
	"method": accesslog.Method, "host": accesslog.Host, "query": accesslog.Query,
	"header": accesslog.Header, "cookie": accesslog.Cookie, "value": accesslog.Value,
}

// appendNeed appends the field, if any, that a part such as "header:X-Api-Key" reads.
func appendNeed(needs []accesslog.Field, part string) []accesslog.Field {
	word, name := splitPart(part)
	kind, optional := kindsOfParts[word]
	switch {
	case !optional:
		return needs
	case kind == accesslog.Query:
		name = ""
	case kind == accesslog.Cookie && strings.Contains(name, "*"):
		kind, name = accesslog.Header, "Cookie"
	case strings.Contains(name, "*"):
		kind, name = accesslog.Unlogged, "a list of each "+word+" named like "+name
	case kind == accesslog.Header && strings.EqualFold(name, "Host"):
		kind, name = accesslog.Host, ""
	case kind == accesslog.Header:
		name = http.CanonicalHeaderKey(name)
	}
	return append(needs, accesslog.Field{Kind: kind, Name: name})
}

func splitPart(part string) (kind, name string) {
	kind, name, _ = strings.Cut(part, ":")
	return strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(name)
}

// keyHasIP reports whether each of the rule's keys belongs to one client.
func keyHasIP(rule weir.Rule) bool {
	return slices.ContainsFunc(rule.Key, func(part string) bool {
		kind, _ := splitPart(part)
		return kind == "ip"
	})
}
