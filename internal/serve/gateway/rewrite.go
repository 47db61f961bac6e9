package gateway

import (
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
)

// rewrite makes the application's request from the client's, whose hop-by-hop
// headers are gone by now: a Connection header cannot remove what is set here.
func (g *Gateway) rewrite(pr *httputil.ProxyRequest, client netip.Addr, trusted bool) {
	in, out := pr.In, pr.Out
	target, _ := originForm(in)
	*out.URL = url.URL{Scheme: g.scheme, Host: g.host}
	setTarget(out.URL, target, in.URL.Path)
	// The server fills in this very map at the end of the body.
	out.Trailer = in.Trailer

	// After any other upgrade, h2c above all, the connection could carry
	// requests that no rule sees.
	if upgrade := out.Header["Upgrade"]; upgrade != nil && !strings.EqualFold(upgrade[0], "websocket") {
		delete(out.Header, "Upgrade")
		delete(out.Header, "Connection")
	}
	setForwardingHeaders(out.Header, in, client.String(), trusted)
}

// originForm returns the path and query as the client wrote them, or false if
// its target has no such thing.
func originForm(r *http.Request) (string, bool) {
	target := r.RequestURI
	switch {
	case strings.Contains(target, " "):
		return "", false
	case strings.HasPrefix(target, "/"):
		return target, true
	case target == "*":
		return target, r.Method == http.MethodOptions
	case r.URL.Host == "":
		return "", false
	}
	// The absolute form, whose host the server has put in r.Host.
	_, rest, _ := strings.Cut(target, "://")
	switch start := strings.IndexAny(rest, "/?"); {
	case start < 0:
		return "/", true
	case rest[start] == '?':
		return "/" + rest[start:], true
	default:
		return rest[start:], true
	}
}

// setTarget makes u.RequestURI return target, which is then sent without being
// escaped anew. The one case in which it cannot is left to the transport.
func setTarget(u *url.URL, target, decodedPath string) {
	var path string
	path, u.RawQuery, u.ForceQuery = strings.Cut(target, "?")
	if strings.HasPrefix(path, "//") {
		if u.Path, u.RawPath = decodedPath, path; u.EscapedPath() == path {
			return
		}
	}
	u.Opaque = path
}

func setForwardingHeaders(header http.Header, in *http.Request, client string, trusted bool) {
	for name := range header {
		if folded, ok := forwardingName(name); ok && (!trusted || folded) {
			delete(header, name)
		}
	}
	proto, host := "http", in.Host
	if in.TLS != nil {
		proto = "https"
	}
	if trusted {
		proto = lastEntry(in.Header["X-Forwarded-Proto"], proto)
		host = lastEntry(in.Header["X-Forwarded-Host"], host)
	}
	// The client alone, not a chain: applications differ in which end they read.
	values := []string{client, client, proto, host}
	for i, name := range [...]string{"X-Forwarded-For", "X-Real-Ip", "X-Forwarded-Proto", "X-Forwarded-Host"} {
		header[name] = values[i : i+1 : i+1]
	}
}

// forwardingNames are the headers, besides X-Forwarded-*, from which frameworks
// take the client's address.
var forwardingNames = map[string]bool{
	"x-forwarded": true, "forwarded-for": true, "x-original-forwarded-for": true,
	"x-real-ip": true, "x-client-ip": true, "client-ip": true, "x-cluster-client-ip": true,
	"true-client-ip": true, "cf-connecting-ip": true, "fastly-client-ip": true,
}

// forwardingName reports whether an application could take name for a header
// that only a proxy may set, and whether that takes folding: CGI, PHP and WSGI
// read X_Real_IP and X.Real.IP as X-Real-IP, and no proxy writes those.
func forwardingName(name string) (folded, ok bool) {
	var buffer [32]byte
	plain := append(buffer[:0], name[:min(len(name), len(buffer))]...)
	for i, c := range plain {
		switch {
		case 'A' <= c && c <= 'Z':
			plain[i] += 'a' - 'A'
		case c != '-' && (c < 'a' || c > 'z') && (c < '0' || c > '9'):
			plain[i], folded = '-', true
		}
	}
	return folded, forwardingNames[string(plain)] || strings.HasPrefix(string(plain), "x-forwarded-")
}

// lastEntry returns what the nearest proxy put in a list.
func lastEntry(lines []string, otherwise string) string {
	if len(lines) > 0 {
		line := lines[len(lines)-1]
		if entry := strings.TrimSpace(line[strings.LastIndexByte(line, ',')+1:]); entry != "" {
			return entry
		}
	}
	return otherwise
}
