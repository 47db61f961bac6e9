// Package gateway is the reverse proxy that asks the engine about each request.
package gateway

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weirlimit/weir/internal/clientip"
	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/internal/quietlog"
	"github.com/weirlimit/weir/internal/respond"
)

// Options configures a Gateway.
type Options struct {
	// Upstream is the application's URL, with the scheme http, https or h2c.
	Upstream string
	// Timeout is how long the application may keep a request waiting for the
	// start of its answer. The default is a minute.
	Timeout time.Duration
	// ClientTimeout is how long a client may stall an upload or a download.
	// The default is a minute.
	ClientTimeout time.Duration
	// Transport replaces the gateway's own connections to the application.
	Transport http.RoundTripper
	// Logger hears of the application's failures. The default is slog.Default().
	Logger *slog.Logger
}

// Gateway passes requests on to one application.
type Gateway struct {
	engine                 *engine.Engine
	scheme, host           string
	timeout, clientTimeout time.Duration
	transport              http.RoundTripper
	logger                 *slog.Logger
	errorLog               *log.Logger
}

// New returns a gateway. It connects when the first request comes.
func New(eng *engine.Engine, opts Options) (*Gateway, error) {
	upstream, err := url.Parse(opts.Upstream)
	if err != nil {
		return nil, err
	}
	logger := quietlog.New(cmp.Or(opts.Logger, slog.Default())).With("upstream", opts.Upstream)
	g := &Gateway{
		engine:        eng,
		scheme:        upstream.Scheme,
		host:          upstream.Host,
		timeout:       cmp.Or(opts.Timeout, time.Minute),
		clientTimeout: cmp.Or(opts.ClientTimeout, time.Minute),
		transport:     opts.Transport,
		logger:        logger,
		errorLog:      slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	if upstream.Scheme == "h2c" {
		g.scheme = "http"
	}
	if g.transport == nil {
		g.transport = newTransport(upstream.Scheme == "h2c", nil)
	}
	return g, nil
}

// Close closes the idle connections to the application.
func (g *Gateway) Close() { (&http.Client{Transport: g.transport}).CloseIdleConnections() }

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	target, isTarget := originForm(r)
	header := policy.HeaderMap(r.Header)
	addr, viaProxy := g.engine.Client(clientip.Peer(r.RemoteAddr), header)
	req, v := engine.Request{Addr: addr, Method: r.Method, Host: r.Host, Header: header, Mode: engine.Hold}, engine.NewVerdict()
	defer v.Release()
	req.SetTarget(cmp.Or(target, "/"))
	_ = g.engine.Decide(r.Context(), &req, v) // v then refuses
	switch {
	case !v.Admitted():
		var refusal respond.Response
		refusal.Build(v)
		refusal.AddTo(w.Header())
		w.WriteHeader(refusal.Status)
		_, _ = io.WriteString(w, refusal.Body)
	case r.Method == http.MethodConnect:
		writeProblem(w, http.StatusNotImplemented, "This gateway opens no tunnels.")
	// HTTP/2 lets through what would change the meaning of an HTTP/1 request.
	case !isTarget || !httpguts.ValidHeaderFieldName(r.Method) || !httpguts.ValidHostHeader(r.Host):
		writeProblem(w, http.StatusBadRequest, "The request's method, host or target is malformed.")
	default:
		g.forward(w, r, v, viaProxy)
	}
}

func (g *Gateway) forward(w http.ResponseWriter, r *http.Request, v *engine.Verdict, viaProxy bool) {
	x := newExchange(g, w, r, v)
	defer x.end()
	proxy := httputil.ReverseProxy{
		Rewrite:      func(pr *httputil.ProxyRequest) { g.rewrite(pr, v.Request.Addr, viaProxy) },
		Transport:    x,
		BufferPool:   bufferPool{},
		ErrorLog:     g.errorLog,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { w.(*reply).exchange.fail(err) },
	}
	proxy.ServeHTTP(&x.reply, x.request())
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"title":%q,"status":%d,"detail":%q}`+"\n", http.StatusText(status), status, detail)
}

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// bufferPool pools arrays, since a slice in a sync.Pool costs an allocation.
type bufferPool struct{}

func (bufferPool) Get() []byte       { return buffers.Get().(*[bufferSize]byte)[:] }
func (bufferPool) Put(buffer []byte) { buffers.Put((*[bufferSize]byte)(buffer)) }
