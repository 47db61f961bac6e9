package accesslog

import (
	"bytes"
	"encoding/hex"
	"strings"
)

// trailingHeaders are the quoted fields after the size: the two of the combined
// format, and the one that nginx's sample configuration adds.
var trailingHeaders = [][]byte{[]byte("Referer"), []byte("User-Agent"), []byte("X-Forwarded-For")}

// parseCommon reads
//
//	[host] client ident user [time] "request" status size ["referer" "agent" ["forwarded for"]]
func (p *parser) parseCommon(line []byte) error {
	// A user's name can hold spaces and brackets, but its quotes are escaped.
	front, rest, found := bytes.Cut(line, []byte(`] "`))
	open := bytes.LastIndexByte(front, '[')
	if !found || open < 0 {
		return errFormat
	}
	p.setOrigin(front[:open])
	p.entry.Time = p.clock.read(front[open+1:])

	request, rest, closed := p.cutQuoted(rest)
	if !closed && !bytes.Contains(request, protocolMark) {
		return errRequest // the target may be cut off
	}
	p.setRequestLine(request)
	status, rest := cutWord(rest)
	if len(status) == 3 {
		p.setStatus(status)
	}
	_, rest = cutWord(rest)
	p.setTrailingHeaders(rest)
	return nil
}

// setOrigin reads the client, which in Apache's vhost_combined follows the host.
func (p *parser) setOrigin(front []byte) {
	first, rest := cutWord(front)
	second, _ := cutWord(rest)
	if !absent(second) && !bytes.HasSuffix(first, []byte{','}) {
		if peer, ok := parsePeer(second); ok {
			p.entry.Peer = peer
			p.give(Host, nil, first)
			return
		}
	}
	p.entry.Peer, _ = parsePeer(first)
}

func (p *parser) setTrailingHeaders(rest []byte) {
	for _, name := range trailingHeaders {
		inner, quoted := bytes.CutPrefix(bytes.TrimLeft(rest, " "), []byte{'"'})
		if !quoted {
			return
		}
		var text []byte
		var closed bool
		// Part of an agent still says who it was, but part of an address is another's.
		if text, rest, closed = p.cutQuoted(inner); closed || sameName("User-Agent", name) {
			p.setHeader(name, text)
		}
	}
}

func cutWord(text []byte) (word, rest []byte) {
	word, rest, _ = bytes.Cut(bytes.TrimLeft(text, " "), []byte{' '})
	return word, rest
}

// cutQuoted returns what stands before the first quote that is not escaped,
// without its escapes. That is valid until the next call.
func (p *parser) cutQuoted(text []byte) (inner, rest []byte, closed bool) {
	inner, rest, closed = bytes.Cut(text, []byte{'"'})
	if bytes.IndexByte(inner, '\\') < 0 {
		return inner, rest, closed
	}
	p.scratch = p.scratch[:0]
	for len(text) > 0 && text[0] != '"' {
		c, size := unescapeFirst(text)
		p.scratch, text = append(p.scratch, c), text[size:]
	}
	rest, closed = bytes.CutPrefix(text, []byte{'"'})
	return p.scratch, rest, closed
}

// unescapeFirst returns the byte that text starts with, as nginx or Apache
// writes it, and how long that spelling is.
func unescapeFirst(text []byte) (c byte, size int) {
	if text[0] != '\\' || len(text) == 1 {
		return text[0], 1
	}
	if i := strings.IndexByte(`"\bnrtv`, text[1]); i >= 0 {
		return "\"\\\b\n\r\t\v"[i], 2
	}
	var decoded [1]byte
	if text[1] == 'x' && len(text) >= 4 {
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	return '\\', 1
}
