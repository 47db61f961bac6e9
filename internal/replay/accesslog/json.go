package accesslog

import (
	"bytes"
	"slices"

	"github.com/buger/jsonparser"
)

// role is what a JSON field says.
type role uint8

const (
	asPeer role = iota
	asTime
	asRequestLine
	asTarget
	asPath
	asQuery
	asMethod
	asHost
	asStatus
	asElapsed
	asLogger
	roles
)

// roleNames has the names that nginx, Caddy and common log formats give each
// role. Where a line has several, the earliest here is taken.
var roleNames = [roles][]string{
	asPeer:        {"remote_addr", "remote_ip", "client_ip", "clientip", "client", "ip"},
	asTime:        {"msec", "ts", "time_iso8601", "time_local", "@timestamp", "timestamp", "time"},
	asRequestLine: {"request"},
	asTarget:      {"request_uri", "url"},
	asPath:        {"uri", "path"},
	asQuery:       {"args", "query_string", "query"},
	asMethod:      {"request_method", "method"},
	asHost:        {"host", "http_host", "vhost"},
	asStatus:      {"status", "status_code"},
	asElapsed:     {"request_time", "duration"},
	asLogger:      {"logger"},
}

type meaning struct {
	role role
	rank int // from 1
}

var meanings = func() map[string]meaning {
	all := map[string]meaning{}
	for r, names := range roleNames {
		for i, name := range names {
			all[name] = meaning{role(r), i + 1}
		}
	}
	return all
}()

// headerAliases are the usual names of headers other than http_NAME.
var headerAliases = map[string][]byte{
	"user_agent": []byte("User-Agent"), "agent": []byte("User-Agent"),
	"referer": []byte("Referer"), "referrer": []byte("Referer"), "http_referrer": []byte("Referer"),
	"x_forwarded_for": []byte("X-Forwarded-For"), "forwarded_for": []byte("X-Forwarded-For"), "xff": []byte("X-Forwarded-For"),
}

// credentials are the headers that Caddy hides unless it is told otherwise.
var credentials = []string{"Authorization", "Proxy-Authorization", "Cookie"}

// jsonLine collects a line's fields, which come in any order.
type jsonLine struct {
	*parser
	texts [roles][]byte // with their escapes
	ranks [roles]int
	caddy bool
}

// parseJSON reads nginx's flat object or Caddy's nested one. Of a line that is
// cut off it reads the fields that are whole.
func (p *parser) parseJSON(text []byte) error {
	line := jsonLine{parser: p}
	err := jsonparser.ObjectEach(text, line.readField)
	if logger := line.texts[asLogger]; bytes.HasPrefix(logger, []byte("http.")) && !bytes.HasPrefix(logger, []byte("http.log.access")) {
		return errOther // Caddy's error log repeats the request
	}
	line.setRequest()
	if err != nil && len(p.target) == 0 {
		return errFormat
	}
	p.entry.Peer, _ = parsePeer(line.text(asPeer))
	p.entry.Time = p.clock.read(line.text(asTime))
	p.setStatus(line.text(asStatus))
	if line.ranks[asHost] > 0 {
		p.give(Host, nil, line.text(asHost))
	}
	line.setDuration()
	return nil
}

func (l *jsonLine) readField(name, value []byte, kind jsonparser.ValueType, _ int) error {
	switch kind {
	case jsonparser.Object:
		if string(name) == "request" {
			l.caddy = true
			return jsonparser.ObjectEach(value, l.readCaddyField)
		}
		return nil
	case jsonparser.Array:
		return nil
	case jsonparser.Null:
		value = nil
	}
	if slices.ContainsFunc(l.wanted, func(f Field) bool { return f.Kind == Value }) {
		l.give(Value, name, l.unescape(value))
	}
	if l.assign(name, value) {
		return nil
	}
	if header, ok := headerAliases[string(name)]; ok {
		l.setHeader(header, l.unescape(value))
	} else if header, ok := bytes.CutPrefix(name, []byte("http_")); ok {
		l.setHeader(header, l.unescape(value))
	} else if cookie, ok := bytes.CutPrefix(name, []byte("cookie_")); ok {
		l.give(Cookie, cookie, l.unescape(value))
	}
	return nil
}

// assign keeps value if name has a role, and nothing better has filled that.
func (l *jsonLine) assign(name, value []byte) (hasRole bool) {
	m, hasRole := meanings[string(name)]
	if hasRole && (absent(l.texts[m.role]) || m.rank < l.ranks[m.role] && !absent(value)) {
		l.texts[m.role], l.ranks[m.role] = value, m.rank
	}
	return hasRole
}

func (l *jsonLine) readCaddyField(name, value []byte, kind jsonparser.ValueType, _ int) error {
	if kind == jsonparser.String {
		l.assign(name, value)
	}
	if kind != jsonparser.Object || string(name) != "headers" {
		return nil
	}
	// Caddy lists every header, so one that is not here was not sent.
	for i, field := range l.wanted {
		if isCredential(field) {
			l.knows[i] = Unsent
		} else if field.Kind == Header {
			l.knows[i] = Known
		}
	}
	return jsonparser.ObjectEach(value, l.readCaddyHeader)
}

func isCredential(f Field) bool {
	return f.Kind == Cookie || f.Kind == Header && slices.Contains(credentials, f.Name)
}

func (l *jsonLine) readCaddyHeader(name, values []byte, kind jsonparser.ValueType, _ int) error {
	matters := sameName("User-Agent", name)
	for i, field := range l.wanted {
		if field.Kind == Header && sameName(field.Name, name) || field.Kind == Cookie && sameName("Cookie", name) {
			matters, l.knows[i] = true, Unknown // until a value turns out not to be hidden
		}
	}
	if !matters || kind != jsonparser.Array {
		return nil
	}
	_, err := jsonparser.ArrayEach(values, func(value []byte, _ jsonparser.ValueType, _ int, _ error) {
		if string(value) != "REDACTED" {
			l.setHeader(name, l.unescape(value))
		}
	})
	return err
}

// setRequest prefers the target as it was sent to nginx's $uri, which is
// decoded and rewritten, and has no query.
func (l *jsonLine) setRequest() {
	if l.setRequestLine(l.text(asRequestLine)); len(l.target) > 0 {
		return
	}
	if l.ranks[asMethod] > 0 && !l.setMethod(l.text(asMethod)) {
		return
	}
	for _, r := range []role{asTarget, asRequestLine} {
		if target := l.text(r); !absent(target) && (r == asTarget || target[0] == '/') {
			l.setTarget(target)
			return
		}
	}
	path := l.text(asPath)
	if absent(path) {
		return
	}
	l.target = append(l.target, path...)
	if l.caddy || bytes.ContainsRune(path, '?') {
		l.know(Query)
	} else if l.ranks[asQuery] > 0 {
		if l.know(Query); !absent(l.texts[asQuery]) {
			l.target = append(append(l.target, '?'), l.text(asQuery)...)
		}
	}
}

func (l *jsonLine) setDuration() {
	if !slices.Contains(l.wanted, Field{Kind: Duration}) {
		return
	}
	// Caddy leaves the fraction off a time that is a whole second.
	stamp := l.texts[asTime]
	_, whole := digits(stamp)
	fine := bytes.ContainsRune(stamp, '.') || isNumber(stamp) && len(stamp) > 12 || whole && l.caddy
	micros, ok := parseElapsed(l.text(asElapsed))
	if nanos, whole := digits(l.texts[asElapsed]); whole && l.caddy && nanos >= 1000 {
		micros, ok = nanos/1000, true // "duration_format nano"
	}
	// Outside Caddy, a field named duration is in no particular unit.
	if ok && fine && (l.caddy || l.ranks[asElapsed] == meanings["request_time"].rank) {
		l.entry.Duration = micros
		l.know(Duration)
	}
}

func (l *jsonLine) text(r role) []byte { return l.unescape(l.texts[r]) }

// unescape returns a string's text, which is valid until the next call.
func (p *parser) unescape(value []byte) []byte {
	if bytes.IndexByte(value, '\\') < 0 {
		return value
	}
	p.scratch = slices.Grow(p.scratch[:0], len(value))
	text, err := jsonparser.Unescape(value, p.scratch)
	if err != nil { // without escape=json, nginx writes \x22
		text, _, _ = p.cutQuoted(value)
	}
	return text
}
