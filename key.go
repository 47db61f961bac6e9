package weir

import (
	"net/http"
	"slices"
	"strings"

	"github.com/weirlimit/weir/internal/httpfield"
	"github.com/weirlimit/weir/internal/route"
	"github.com/weirlimit/weir/store"
)

// source is where a part of a key, or a field of a condition, comes from.
type source uint8

const (
	fromIP source = iota
	fromFunc
	fromHeader
	fromCookie
	fromQuery
	fromParam
	fromValue
	// The sources from here on are the same for all clients.
	fromPath
	fromMethod
	fromHost
	fromNothing
)

var (
	plainSources = map[string]source{"ip": fromIP, "path": fromPath, "method": fromMethod, "host": fromHost, "global": fromNothing}
	namedSources = map[string]source{"header": fromHeader, "cookie": fromCookie, "query": fromQuery, "param": fromParam, "value": fromValue}
)

type keyPart struct {
	source source
	name   string
}

func (k keyPart) tellsClientsApart() bool { return k.source < fromPath }

// newNamedPart returns a part that has a name, or what is wrong with the name.
func newNamedPart(from source, name string) (part keyPart, problem string) {
	switch {
	case name == "":
		return part, "has no name; write it like header:X-Api-Key"
	case from == fromHeader && !httpfield.IsToken(name):
		return part, "does not name one header; write a name like X-Api-Key"
	case from == fromHeader && strings.EqualFold(name, "Host"):
		return keyPart{source: fromHost}, ""
	case from == fromHeader:
		name = http.CanonicalHeaderKey(name)
	}
	return keyPart{from, name}, ""
}

func (r *rule) compileKey(forRoute bool) *ConfigError {
	if r.KeyFunc != nil {
		if len(r.Key) > 0 {
			return faultAt("key", "the rule has both Key and KeyFunc; keep one")
		}
		r.key = []keyPart{{source: fromFunc}}
		return nil
	}
	if len(r.Key) == 0 {
		r.Key = []string{"ip"}
	}
	for i, text := range r.Key {
		part, problem := parseKeyPart(text)
		// A route without patterns takes its parameters from the router.
		if part.source == fromParam && (!forRoute || len(r.match) > 0) &&
			!slices.ContainsFunc(r.match, func(p *route.Pattern) bool { return p.HasParam(part.name) }) {
			problem = "is in no pattern of match; add {" + part.name + "} to one, or use a name that is there"
		}
		if problem != "" {
			return faultAt(itemPath("key", i), "%.60q %s", text, problem)
		}
		r.key = append(r.key, part)
	}
	return nil
}

func parseKeyPart(text string) (part keyPart, problem string) {
	kind, name, hasName := strings.Cut(text, ":")
	kind = strings.ToLower(strings.TrimSpace(kind))
	if from, ok := plainSources[kind]; ok && !hasName {
		return keyPart{source: from}, ""
	}
	if from, ok := namedSources[kind]; ok {
		if strings.Contains(name, ",") {
			return part, "looks like several parts; write them as a list, like [ip, value:user]"
		}
		return newNamedPart(from, strings.TrimSpace(name))
	}
	return part, "is not a part of a key; write ip, path, method, host, global, header:NAME, cookie:NAME, query:NAME, param:NAME or value:NAME, and several as a list"
}

// keyedByIP reports whether the client's address is the whole key.
func (r *rule) keyedByIP() bool { return len(r.key) == 1 && r.key[0].source == fromIP }

// buildKey sets key to who the request is under r. It reports false if that
// takes an address and the request has none.
func (p *pass) buildKey(key *store.Key, r *rule, match route.Match) bool {
	key.Start(r.Name)
	if p.request.Key != "" {
		p.addGivenKey(key, r)
		return true
	}
	for _, part := range r.key {
		if part.source == fromNothing {
			continue
		}
		if text := p.partText(part, r, match); text != "" {
			key.AddText(text)
		} else if p.client.IsValid() {
			key.AddNetwork(p.client)
		} else {
			return false
		}
	}
	return true
}

// addGivenKey writes Request.Key as the rule's only part would be written, so
// that asking by name and by request share a counter.
func (p *pass) addGivenKey(key *store.Key, r *rule) {
	switch only := len(r.key) == 1; {
	case only && r.key[0].source == fromNothing:
	case only && r.key[0].source == fromIP && p.keyAddr.IsValid():
		key.AddNetwork(p.policy.client(p.keyAddr))
	case only && r.key[0].source == fromParam:
		key.AddText(p.target.CleanParam(p.request.Key))
	default:
		key.AddText(p.request.Key)
	}
}

// partText returns a part's text, or nothing if it is missing or ambiguous.
func (p *pass) partText(part keyPart, r *rule, match route.Match) string {
	switch part.source {
	case fromIP:
		return ""
	case fromFunc:
		if p.http == nil {
			return ""
		}
		return r.KeyFunc(p.http)
	case fromPath:
		if p.path == "" {
			return ""
		}
		return p.target.Path(match)
	case fromParam:
		if len(r.match) == 0 && p.http != nil {
			return p.target.CleanParam(p.http.PathValue(part.name))
		}
		return p.target.Param(match, part.name)
	case fromMethod:
		if strings.EqualFold(p.method, http.MethodHead) {
			return http.MethodGet
		}
		return strings.ToUpper(p.method)
	}
	values := p.sent(part)
	if len(values) == 0 || slices.ContainsFunc(values[1:], func(other string) bool { return other != values[0] }) {
		return ""
	}
	return strings.TrimSpace(values[0])
}

// sent returns every value that the request has for a header, cookie, query
// parameter, value or the host. They are valid until the next call.
func (p *pass) sent(part keyPart) []string {
	p.texts = p.texts[:0]
	switch part.source {
	case fromHeader:
		return p.request.Header[part.name]
	case fromCookie:
		p.texts = httpfield.Cookie(p.texts, p.request.Header["Cookie"], part.name)
	case fromQuery:
		p.texts = httpfield.Query(p.texts, p.query, part.name)
	case fromHost:
		p.texts = append(p.texts, p.target.Host())
	case fromValue:
		if value, ok := p.values()[part.name]; ok {
			p.texts = append(p.texts, value)
		}
	}
	return p.texts
}
