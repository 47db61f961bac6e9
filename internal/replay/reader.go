package replay

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/clientip"
	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/internal/replay/accesslog"
)

const (
	forwardedFor  = "X-Forwarded-For"
	origin        = "Origin"
	requestMethod = "Access-Control-Request-Method"
)

// reader makes the engine's requests of a log's entries.
type reader struct {
	wanted       []accesslog.Field
	trusted      netset.Set
	clientHeader string // the first of wanted

	current weir.Request
	// Requests counted under a proxy's address: because the log lacks the
	// client's header, or because the proxy is not trusted.
	unnamed, untrusted int
}

func newReader(trustedProxies []string, clientHeader string) (*reader, error) {
	r := &reader{clientHeader: http.CanonicalHeaderKey(clientHeader)}
	r.current.Header, r.current.Values = http.Header{}, map[string]string{}
	for _, name := range []string{r.clientHeader, origin, requestMethod} {
		r.want(accesslog.Field{Kind: accesslog.Header, Name: name})
	}
	for _, entry := range trustedProxies {
		if err := r.trusted.Add(entry); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// want adds fields to those that are read from the log, and returns their indexes.
func (r *reader) want(fields ...accesslog.Field) []int {
	var indexes []int
	for _, field := range fields {
		if !slices.Contains(r.wanted, field) {
			r.wanted = append(r.wanted, field)
		}
		indexes = append(indexes, slices.Index(r.wanted, field))
	}
	return indexes
}

// request returns e as a request, which is valid until the next call.
func (r *reader) request(e *accesslog.Entry) *weir.Request {
	req := &r.current
	req.Method, req.Target, req.Host = e.Method, e.Target, ""
	clear(req.Header)
	clear(req.Values)
	for _, sent := range e.Texts {
		switch field := r.wanted[sent.Field]; field.Kind {
		case accesslog.Host:
			req.Host = sent.Text
		case accesslog.Header:
			req.Header[field.Name] = append(req.Header[field.Name], sent.Text)
		case accesslog.Value:
			req.Values[field.Name] = sent.Text
		}
	}
	r.restoreCookies(e)
	req.Addr = r.client(e)
	return req
}

// restoreCookies makes a Cookie header of the wanted cookies, unless the whole one is wanted.
func (r *reader) restoreCookies(e *accesslog.Entry) {
	header := r.current.Header
	if len(header["Cookie"]) > 0 {
		return
	}
	for _, sent := range e.Texts {
		if field := r.wanted[sent.Field]; field.Kind == accesslog.Cookie {
			header["Cookie"] = append(header["Cookie"], field.Name+"="+sent.Text)
		}
	}
}

func (r *reader) client(e *accesslog.Entry) netip.Addr {
	lines := r.current.Header[r.clientHeader]
	if !r.trusted.Contains(e.Peer) {
		if len(lines) > 0 && (e.Peer.IsPrivate() || e.Peer.IsLoopback()) && clientip.Walk(e.Peer, r.clientHeader, lines, &r.trusted) != e.Peer {
			r.untrusted++
		}
		return e.Peer
	}
	if e.Knows[0] == accesslog.Unknown {
		r.unnamed++
	}
	return clientip.Walk(e.Peer, r.clientHeader, lines, &r.trusted)
}

// notes warns of requests whose client is probably a proxy.
func (r *reader) notes() []string {
	var notes []string
	if r.unnamed > 0 {
		notes = append(notes, fmt.Sprintf("%s came from a trusted proxy, but the log lacks the %s header, so the proxy counts as the client. Add that header to the log's format.",
			counted(r.unnamed, "request"), r.clientHeader))
	}
	if r.untrusted > 0 {
		notes = append(notes, fmt.Sprintf("%s came with %s from a private address that is not trusted, so that address counts as the client. If it is your proxy, add it to client.trusted_proxies.",
			counted(r.untrusted, "request"), r.clientHeader))
	}
	return notes
}
