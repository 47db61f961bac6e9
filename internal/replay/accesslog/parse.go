package accesslog

import (
	"bytes"
	"errors"
	"net/netip"

	"github.com/weirlimit/weir/internal/clientip"
	"github.com/weirlimit/weir/internal/httpfield"
)

// Why a line is skipped.
var (
	errFormat  = errors.New("not in the common, combined or JSON format")
	errClient  = errors.New("no client address")
	errTime    = errors.New("no time")
	errRequest = errors.New("no HTTP request")
	errOther   = errors.New("not an access log entry")
	errTooLong = errors.New("over 1 MB")
)

// parser turns lines into entries that share no memory with them.
type parser struct {
	wanted []Field

	// The line in hand.
	entry  Entry
	target []byte
	knows  []byte

	clock   clock
	shared  map[string]string
	scratch []byte
}

func newParser(wanted []Field) *parser {
	return &parser{wanted: wanted, knows: make([]byte, len(wanted)), shared: map[string]string{}, clock: clock{recent: map[string]int64{}}}
}

// parse reads a line that is not empty and has no space at either end.
func (p *parser) parse(line []byte) (Entry, error) {
	p.entry, p.target = Entry{Time: noTime}, p.target[:0]
	clear(p.knows)
	var err error
	if line[0] == '{' {
		err = p.parseJSON(line)
	} else {
		err = p.parseCommon(line)
	}
	switch {
	case err != nil:
		return Entry{}, err
	case !p.entry.Peer.IsValid():
		return Entry{}, errClient
	case p.entry.Time == noTime:
		return Entry{}, errTime
	case len(p.target) == 0:
		return Entry{}, errRequest
	}
	p.entry.Target, p.entry.Knows = string(p.target), p.share(p.knows)
	p.entry.drawLot(p.target)
	return p.entry, nil
}

// Bounds on the texts that entries share.
const maxShared, maxSharedBytes = 4096, 512

// share returns text as a string, the same one if it was seen lately.
func (p *parser) share(text []byte) string {
	if known, ok := p.shared[string(text)]; ok {
		return known
	}
	if len(p.shared) == maxShared {
		clear(p.shared)
	}
	fresh := string(text)
	if len(fresh) <= maxSharedBytes {
		p.shared[fresh] = fresh
	}
	return fresh
}

// absent reports whether text is what a server logs for nothing.
func absent(text []byte) bool { return len(text) == 0 || len(text) == 1 && text[0] == '-' }

// know notes that the line has the unnamed field of a kind.
func (p *parser) know(kind Kind) {
	for i, field := range p.wanted {
		if field.Kind == kind {
			p.knows[i] = Known
		}
	}
}

// keep notes what the line gives for the i'th wanted field.
func (p *parser) keep(i int, text []byte) {
	if p.knows[i] = Known; !absent(text) {
		p.entry.Texts = append(p.entry.Texts, Text{i, p.share(text)})
	}
}

// give is keep for a field that may not be wanted.
func (p *parser) give(kind Kind, name, text []byte) {
	for i, field := range p.wanted {
		if field.Kind == kind && sameName(field.Name, name) {
			p.keep(i, text)
		}
	}
}

// sameName compares names as nginx's variables do: without case, and with an
// underscore for a hyphen.
func sameName(a string, b []byte) bool {
	if len(a) != len(b) {
		return false
	}
	fold := func(c byte) byte {
		switch {
		case c == '_':
			return '-'
		case 'A' <= c && c <= 'Z':
			return c + 'a' - 'A'
		}
		return c
	}
	for i, c := range b {
		if fold(a[i]) != fold(c) {
			return false
		}
	}
	return true
}

func (p *parser) setHeader(name, text []byte) {
	p.give(Header, name, text)
	switch {
	case sameName("User-Agent", name) && !absent(text):
		p.entry.Agent = p.share(text)
	case sameName("Cookie", name):
		p.setCookies(text)
	}
}

func (p *parser) setCookies(header []byte) {
	for i, field := range p.wanted {
		if field.Kind != Cookie {
			continue
		}
		p.knows[i] = Known
		for _, value := range httpfield.Cookie(nil, []string{string(header)}, field.Name) {
			p.keep(i, []byte(value))
		}
	}
}

func parsePeer(text []byte) (netip.Addr, bool) {
	if string(text) == "unix:" || string(text) == "@" { // as nginx and Caddy write a Unix socket
		return clientip.Peer(""), true
	}
	return clientip.Parse(string(text))
}

func (p *parser) setStatus(text []byte) {
	if status, ok := digits(text); ok && status < 600 {
		p.entry.Status = uint16(status)
		p.know(Status)
	}
}

// digits reads a whole number of up to 18 digits.
func digits(text []byte) (n int64, ok bool) {
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, 0 < len(text) && len(text) <= 18
}

func (p *parser) setMethod(text []byte) bool {
	method := "GET"
	if string(text) != method {
		if method = p.share(text); absent(text) || !httpfield.IsToken(method) {
			return false
		}
	}
	p.entry.Method = method
	p.know(Method)
	return true
}

var protocolMark = []byte(" HTTP/")

// setRequestLine reads "METHOD target HTTP/1.1", and leaves anything else aside.
func (p *parser) setRequestLine(line []byte) {
	method, target, _ := bytes.Cut(line, []byte{' '})
	end := bytes.LastIndex(target, protocolMark)
	if end >= 0 {
		target = target[:end]
	}
	target = bytes.Trim(target, " ")
	// HTTP/0.9 names no protocol.
	if len(target) > 0 && (end >= 0 || target[0] == '/') && p.setMethod(method) {
		p.setTarget(target)
	}
}

func (p *parser) setTarget(target []byte) {
	p.target = append(p.target[:0], target...)
	p.know(Query)
}
