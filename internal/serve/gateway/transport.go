package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	idleTimeout    = 90 * time.Second
	maxIdleConns   = 1024
)

// transport holds the connections to the application. It ignores HTTP_PROXY
// and asks for no compression of its own.
type transport struct {
	h2c    bool
	direct direct
	pooled *http.Transport
	// literal sends the targets that net/http cannot: those that start with two
	// slashes and hold a byte that it would escape. As an opaque URL such a
	// target goes out with "http:" before it, which the connection removes.
	literal *http.Transport
}

// newTransport returns a transport. With a nil tlsConfig it trusts the system's roots.
func newTransport(h2c bool, tlsConfig *tls.Config) *transport {
	t := &transport{h2c: h2c, pooled: &http.Transport{
		Protocols:             new(http.Protocols),
		TLSClientConfig:       tlsConfig.Clone(),
		TLSHandshakeTimeout:   connectTimeout,
		DisableCompression:    true,
		MaxIdleConnsPerHost:   maxIdleConns,
		IdleConnTimeout:       idleTimeout,
		ExpectContinueTimeout: time.Second,
	}}
	t.pooled.Protocols.SetHTTP1(!h2c)
	t.pooled.Protocols.SetHTTP2(!h2c)
	t.pooled.Protocols.SetUnencryptedHTTP2(h2c)
	dialer := &net.Dialer{Timeout: connectTimeout}
	t.pooled.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &appConn{TCPConn: conn.(*net.TCPConn), shared: h2c, closed: make(chan struct{})}, nil
	}
	t.direct.dial = t.pooled.DialContext
	t.literal = &http.Transport{
		DialContext:        withoutScheme("http:", t.pooled.DialContext),
		DialTLSContext:     withoutScheme("https:", withTLS(tlsConfig, t.pooled.DialContext)),
		DisableCompression: true,
		DisableKeepAlives:  true,
	}
	return t
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	switch literal := strings.HasPrefix(r.URL.Opaque, "//"); {
	case !literal && !t.h2c && suitsDirect(r):
		return t.direct.RoundTrip(r)
	case !literal:
		return t.pooled.RoundTrip(r)
	case t.h2c:
		// HTTP/2 itself takes the scheme and the host off the front.
		r = r.Clone(r.Context())
		r.URL.Opaque = "//" + r.Host + r.URL.Opaque
		return t.pooled.RoundTrip(r)
	default:
		return t.literal.RoundTrip(r)
	}
}

func (t *transport) CloseIdleConnections() {
	t.direct.CloseIdleConnections()
	t.pooled.CloseIdleConnections()
}

// appConn is a connection to the application whose closing can be waited for.
type appConn struct {
	*net.TCPConn
	shared  bool // carries other requests at the same time
	closing sync.Once
	closed  chan struct{}
}

func (c *appConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.TCPConn.Close()
}

// lastWordsTime is how long an answer that has already come may take to be read.
const lastWordsTime = 500 * time.Millisecond

// Write holds back a failure until the reader is done with the connection. An
// application may answer an upload and close without taking the rest, and
// http.Transport would drop that answer if it heard of the failure first.
func (c *appConn) Write(p []byte) (int, error) {
	n, err := c.TCPConn.Write(p)
	if err != nil && !c.shared {
		select {
		case <-c.closed:
		case <-time.After(lastWordsTime):
		}
	}
	return n, err
}

// ReadFrom keeps bodies from going round Write.
func (c *appConn) ReadFrom(body io.Reader) (int64, error) {
	buffer := bufferPool{}.Get()
	defer bufferPool{}.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c}, body, buffer)
}

// unshared returns the appConn beneath conn if it carries one request at a time.
func unshared(conn net.Conn) *appConn {
	switch conn := conn.(type) {
	case *appConn:
		if !conn.shared {
			return conn
		}
	case *tls.Conn:
		if conn.ConnectionState().NegotiatedProtocol != "h2" {
			return unshared(conn.NetConn())
		}
	case *schemelessConn:
		return unshared(conn.Conn)
	}
	return nil
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

func withTLS(base *tls.Config, dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		settings := cmp.Or(base.Clone(), new(tls.Config))
		settings.ServerName, _, _ = net.SplitHostPort(addr) // it has just been dialled
		return tls.Client(conn, settings), nil
	}
}

func withoutScheme(scheme string, dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &schemelessConn{Conn: conn, inMethod: true, toDrop: len(scheme)}, nil
	}
}

// schemelessConn drops the scheme from the target of the one request that it carries.
type schemelessConn struct {
	net.Conn
	inMethod bool
	toDrop   int
}

func (c *schemelessConn) Write(p []byte) (int, error) {
	var method []byte
	if c.inMethod {
		space := bytes.IndexByte(p, ' ')
		if space < 0 {
			return c.Conn.Write(p)
		}
		method, c.inMethod = p[:space+1], false
	}
	dropped := min(c.toDrop, len(p)-len(method))
	c.toDrop -= dropped
	kept := net.Buffers{method, p[len(method)+dropped:]}
	n, err := kept.WriteTo(c.Conn)
	return int(n) + dropped, err
}
