// Package route matches requests against patterns, whichever way the
// application behind the limiter reads their paths.
package route

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

const (
	// maxDepth is the most segments that a pattern has.
	maxDepth = 32
	// maxKept is the most segments that a reading keeps. One that long matches
	// every pattern that has ** before its end, and no such exception.
	maxKept = 128
	// maxWork bounds the bytes that all readings of one path go through. A path
	// that would take more matches every pattern and no exception.
	maxWork = 256 << 10
)

// style is one way that servers read a path.
type style uint8

const (
	decodeFirst   style = 1 << iota // %2F and a backslash separate segments
	cutSentParams                   // ";..." goes before decoding, as in Tomcat
	cutParams                       // ";..." goes after decoding
	dropEmpty                       // repeated and final slashes mean nothing
	resolveDots
	dotsSeeEmpty // ".." undoes an empty segment, as in RFC 3986
	decoded      // the text has no escapes left

	cleanest = decodeFirst | cutSentParams | cutParams | dropEmpty | resolveDots
)

type segment struct{ exact, folded string }

type reading struct {
	segments []segment
	source   string
	style    style
	asSent   bool
}

// Target is what patterns see of a request. It is reused through Reset, and
// the strings that its methods return are valid only until then.
type Target struct {
	method, altMethod string
	overrides         []string
	host, path        string

	hostRead bool
	readings []reading // the cleanest first; empty until needed
	plain    bool      // the path has no spelling but case and a final slash
	overlong bool

	text     []byte // backs derived strings; only appended to
	segments []segment
	split    []string
}

// Reset describes a new request. A preflight gives the method that it names,
// and its own as altMethod. The path is as sent, without the query.
func (t *Target) Reset(method, altMethod, host, path string) {
	t.method, t.altMethod, t.host, t.path = method, altMethod, host, path
	t.hostRead, t.overlong, t.overrides = false, false, t.overrides[:0]
	t.readings, t.text, t.segments = t.readings[:0], t.text[:0], t.segments[:0]
}

// Override adds a reading of the method, if patterns can name that method.
func (t *Target) Override(method string) {
	i := slices.IndexFunc(methods, func(known string) bool { return strings.EqualFold(known, method) })
	if i >= 0 && !slices.Contains(t.overrides, methods[i]) {
		t.overrides = append(t.overrides, methods[i])
	}
}

// Overrides returns the readings that Override has added, in upper case.
func (t *Target) Overrides() []string { return t.overrides }

// Host returns the host without case, port or final dot.
func (t *Target) Host() string {
	if !t.hostRead {
		host := strings.TrimSpace(t.host)
		// The port starts at the first colon, as it does for nginx.
		if !strings.HasPrefix(host, "[") {
			host, _, _ = strings.Cut(host, ":")
		} else if end := strings.IndexByte(host, ']'); end >= 0 {
			host = host[:end+1]
		}
		t.host, t.hostRead = t.fold(strings.TrimRight(host, ".")), true
	}
	return t.host
}

func (t *Target) read() []reading {
	if len(t.readings) > 0 {
		return t.readings
	}
	path := t.path
	t.plain = isPlain(path)
	if t.plain {
		if path == "" || path[len(path)-1] == '/' {
			t.addReading(path, dropEmpty|decoded)
		}
		t.addReading(path, decoded).asSent = true
		return t.readings
	}
	var styleRoom [18]style
	styles := t.stylesThatDiffer(styleRoom[:0])
	beforeFragment, _, hasFragment := strings.Cut(path, "#")
	if t.overlong = len(path)*len(styles) > maxWork; t.overlong {
		styles = styles[:1]
	}
	for _, style := range styles {
		if t.addReading(beforeFragment, style); hasFragment {
			t.addReading(path, style)
		}
	}
	t.addReading(path, 0).asSent = true
	return t.readings
}

func isPlain(path string) bool {
	previous := byte('/')
	for i := range len(path) {
		switch c := path[i]; {
		case c == '%', c == ';', c == '\\', c == '#', previous == '/' && (c == '.' || c == '/' && i > 0):
			return false
		default:
			previous = c
		}
	}
	return true
}

// stylesThatDiffer leaves out the choices that cannot matter for this path.
func (t *Target) stylesThatDiffer(styles []style) []style {
	splits := []style{decodeFirst, 0}
	params := []style{cutSentParams | cutParams, cutParams, 0}
	dots := []style{resolveDots, resolveDots | dotsSeeEmpty, 0}
	text := t.decode(t.path, true)
	if text == t.path {
		splits = splits[:1]
	}
	if !strings.Contains(text, ";") {
		params = params[:1]
	}
	if !strings.Contains(text, "/.") && !strings.HasPrefix(text, ".") {
		dots = dots[:1]
	}
	for _, dot := range dots {
		for _, param := range params {
			for _, split := range splits {
				styles = append(styles, dropEmpty|dot|param|split)
			}
		}
	}
	return styles
}

// addReading returns the new reading, or an earlier one that is the same.
func (t *Target) addReading(path string, how style) *reading {
	parts := t.splitPath(path, how)
	parts = parts[:min(len(parts), maxKept)]
	for i := range t.readings {
		if slices.EqualFunc(t.readings[i].segments, parts, func(s segment, part string) bool { return s.exact == part }) {
			return &t.readings[i]
		}
	}
	start := len(t.segments)
	for _, part := range parts {
		t.segments = append(t.segments, segment{part, t.fold(part)})
	}
	t.readings = append(t.readings, reading{segments: t.segments[start:], source: path, style: how})
	return &t.readings[len(t.readings)-1]
}

// splitPath returns the decoded segments of path, valid until its next call.
func (t *Target) splitPath(path string, how style) []string {
	if how&cutSentParams != 0 && strings.Contains(path, ";") {
		start := len(t.text)
		for part := range strings.SplitSeq(path, "/") {
			part, _, _ = strings.Cut(part, ";")
			t.text = append(append(t.text, part...), '/')
		}
		path = t.since(start)
	}
	if how&(decodeFirst|decoded) == decodeFirst {
		path, how = t.decode(path, true), how|decoded
	}
	parts := t.split[:0]
	for part := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if how&decoded == 0 {
			part = t.decode(part, false)
		}
		if how&cutParams != 0 {
			part, _, _ = strings.Cut(part, ";")
		}
		switch {
		case part == "" && how&(dropEmpty|dotsSeeEmpty) == dropEmpty, part == "." && how&resolveDots != 0:
		case part == ".." && how&resolveDots != 0:
			parts = parts[:max(0, len(parts)-1)]
		default:
			parts = append(parts, part)
		}
	}
	if how&dotsSeeEmpty != 0 {
		parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	}
	t.split = parts
	return parts
}

// cleanPath returns a reading's path without any of its spelling.
func (t *Target) cleanPath(r *reading) string {
	if t.plain && strings.HasPrefix(t.path, "/") {
		return t.fold(t.path[:max(1, len(strings.TrimSuffix(t.path, "/")))])
	}
	path := t.join(t.splitPath(r.source, r.style))
	if r.style != cleanest {
		path = t.join(t.splitPath(path, cleanest|decoded))
	}
	return t.fold(path)
}

func (t *Target) join(parts []string) string {
	if len(parts) == 0 {
		return "/"
	}
	start := len(t.text)
	for _, part := range parts {
		t.text = append(append(t.text, '/'), part...)
	}
	return t.since(start)
}

// decode undoes percent-encoding, leaving a bad escape as it is.
func (t *Target) decode(text string, backslashIsSlash bool) string {
	if !strings.ContainsAny(text, `%\`) {
		return text
	}
	start := len(t.text)
	t.text = AppendUnescaped(t.text, text)
	for i := start; backslashIsSlash && i < len(t.text); i++ {
		if t.text[i] == '\\' {
			t.text[i] = '/'
		}
	}
	return t.since(start)
}

// AppendUnescaped appends text without its percent-encoding. Unlike net/url it
// keeps a bad escape as text, as most applications do.
func AppendUnescaped(dst []byte, text string) []byte {
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if high, low := hexValue(text[i+1]), hexValue(text[i+2]); high|low >= 0 {
				c, i = byte(high<<4|low), i+2
			}
		}
		dst = append(dst, c)
	}
	return dst
}

func hexValue(c byte) int {
	switch {
	case '0' <= c && c <= '9':
		return int(c - '0')
	case 'a' <= c|0x20 && c|0x20 <= 'f':
		return int(c|0x20-'a') + 10
	}
	return -1
}

// fold returns text in lower case. Bytes that are not UTF-8 stay as they are.
func (t *Target) fold(text string) string {
	i := 0
	for i < len(text) && text[i] < utf8.RuneSelf && (text[i] < 'A' || text[i] > 'Z') {
		i++
	}
	if i == len(text) {
		return text
	}
	start := len(t.text)
	for i, r := range text {
		if r == utf8.RuneError {
			_, size := utf8.DecodeRuneInString(text[i:])
			t.text = append(t.text, text[i:i+size]...)
		} else {
			t.text = utf8.AppendRune(t.text, unicode.ToLower(unicode.ToUpper(r)))
		}
	}
	return t.since(start)
}

// since returns what was appended to t.text from start on, without a copy.
func (t *Target) since(start int) string {
	return unsafe.String(unsafe.SliceData(t.text[start:]), len(t.text)-start)
}
