package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"
)

// Gateway configures the reverse proxy.
type Gateway struct {
	// Listen and Upstream may each be a Unix socket, as "unix:PATH".
	Listen   string
	Upstream string
	// Timeout is how long the application may take to start its answer.
	Timeout time.Duration
	// IdleTimeout is how long a client's connection may rest between requests.
	// Zero means two minutes.
	IdleTimeout time.Duration
	TLS         TLS
	// ShareConnections lets a connection to the application serve one client after another.
	ShareConnections bool
	// ProxyProtocol lets a trusted proxy name the client in a PROXY header.
	ProxyProtocol bool
	// AccessLog is a file, "-" for standard output, or empty.
	AccessLog string
}

// TLS names the PEM files of a listener. The zero value means plain HTTP.
type TLS struct{ Cert, Key string }

func (f *File) readGateway(v value) error {
	g := &Gateway{Listen: DefaultGatewayListen, Timeout: DefaultGatewayTimeout}
	f.Gateway = g
	return optional(fields{
		"listen":       one(&g.Listen, f.parseAddress),
		"upstream":     one(&g.Upstream, f.parseAddress),
		"timeout":      one(&g.Timeout, parseDuration),
		"idle_timeout": one(&g.IdleTimeout, parseDuration),
		"tls": fields{
			"cert": one(&g.TLS.Cert, f.parsePath),
			"key":  one(&g.TLS.Key, f.parsePath),
		}.read,
		"share_connections": one(&g.ShareConnections, parseBool),
		"proxy_protocol":    one(&g.ProxyProtocol, parseBool),
		"access_log": one(&g.AccessLog, func(text string) (string, error) {
			if text == "-" {
				return text, nil
			}
			return f.parsePath(text)
		}),
	}.read)(v)
}

const unixPrefix = "unix:"

// parseAddress takes a socket's relative path to start at the rules file's folder.
func (f *File) parseAddress(text string) (string, error) {
	path, isUnix := strings.CutPrefix(text, unixPrefix)
	if !isUnix || path == "" {
		return parseText(text)
	}
	path, err := f.parsePath(path)
	return unixPrefix + path, err
}

// checkSocket reports whether address is that of a Unix socket, and what is wrong with it.
func checkSocket(address string) (isUnix bool, err error) {
	const longest = 103 // on macOS
	path, isUnix := strings.CutPrefix(address, unixPrefix)
	if isUnix && (path == "" || len(path) > longest) {
		err = fmt.Errorf("a Unix socket needs a path of at most %d bytes, like unix:/run/app.sock", longest)
	}
	return isUnix, err
}

func (f *File) checkGateway() *Error {
	g := f.Gateway
	switch {
	case g == nil:
		return nil
	case (g.TLS.Cert == "") != (g.TLS.Key == ""):
		return f.Errorf("gateway.tls", "needs both cert and key")
	case g.ProxyProtocol && len(f.Limiter.TrustedProxies) == 0:
		return f.Errorf("gateway.proxy_protocol", "only a trusted proxy may send the PROXY header; list yours in client.trusted_proxies")
	}
	local, err := parseUpstream(g.Upstream)
	if err != nil {
		return f.Errorf("gateway.upstream", "%v", err)
	}
	for _, e := range f.endpoints() {
		if local != "" && overlap(e.address, local) {
			return f.Errorf("gateway.upstream", "this is where weir's own %s listens (%s); give the application's port, or move the listener", e.section, e.address)
		}
	}
	return nil
}

// parseUpstream returns the application's address if that is on this machine. It
// leaves the URL out of its errors, in case it holds a password.
func parseUpstream(upstream string) (local string, err error) {
	if isUnix, err := checkSocket(upstream); isUnix {
		return upstream, err
	}
	defaultPorts := map[string]string{"http": "80", "h2c": "80", "https": "443"}
	u, err := url.Parse(upstream)
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" || u.Host == unixPrefix {
		return "", errors.New("needs the application's URL, like http://127.0.0.1:3000 (or https://, h2c:// for HTTP/2 without TLS, or unix:/run/app.sock)")
	}
	port := cmp.Or(u.Port(), defaultPorts[u.Scheme])
	switch {
	case !isPort(port):
		return "", errors.New("the port must be from 1 to 65535")
	case u.User != nil || u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "":
		return "", fmt.Errorf("requests are passed on as they came, so it takes no path, query or password; write %s://%s", u.Scheme, u.Host)
	case isLoopback(u.Hostname()) || isEveryInterface(u.Hostname()):
		return net.JoinHostPort(u.Hostname(), port), nil
	}
	return "", nil
}
