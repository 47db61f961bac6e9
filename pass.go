package weir

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/weirlimit/weir/internal/clientip"
	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/internal/route"
	"github.com/weirlimit/weir/store"
)

// pass is one request's way through the limiter. Every front end fills one in
// and calls decide. Passes are pooled, so a warm decision allocates nothing.
type pass struct {
	limiter *Limiter
	policy  *policy
	ctx     context.Context

	question
	target route.Target

	// applied and asked.Checks hold, at the same index, each rule that covers the request.
	applied []applied
	asked   store.Query

	decision Decision
	refuser  *rule // nil unless a rule refused

	event        Event
	timed        bool
	storeElapsed time.Duration
	queued       time.Duration

	// Buffers.
	oneName    [1]string
	candidates []int
	texts      []string
	unescaped  []byte
}

// question is what a pass knows of its request.
type question struct {
	request     Request
	client      netip.Prefix // zero if there is no address
	keyAddr     netip.Addr   // request.Key, if that is an address
	path, query string
	method      string // for a preflight, the one that it names
	preflight   bool

	// Set by the middleware alone.
	http  *http.Request
	route *rule  // the one rule of Route; nil for Handler
	outer *visit // what outer middleware has decided
	// onlyRefuses leaves no trace of a request that would be admitted.
	onlyRefuses bool
}

// maxPooledText keeps a huge request's buffers from living on in the pool.
const maxPooledText = 4 << 10

func (l *Limiter) begin(ctx context.Context) *pass {
	p := l.passes.Get().(*pass)
	p.policy, p.ctx = l.policy.Load(), ctx
	p.applied, p.asked.Checks = p.applied[:0], p.asked.Checks[:0]
	p.asked.Now, p.refuser, p.decision = 0, nil, Decision{}
	p.timed = l.observers.Load() != nil
	return p
}

func (p *pass) end() {
	size := len(p.path) + len(p.query) + len(p.request.Host)
	for i := range p.asked.Checks {
		size += p.asked.Checks[i].Key.Size()
	}
	if size <= maxPooledText {
		p.question, p.ctx = question{}, nil
		p.limiter.passes.Put(p)
	}
}

func (p *pass) readKey(rule, key string) {
	p.oneName[0] = rule
	p.request.Rules, p.request.Key = p.oneName[:], key
	p.target.Reset("", "", "", "")
}

func (p *pass) readRequest(req *Request) {
	p.request = *req
	p.setAddr(netset.Canonical(req.Addr))
	p.path, p.query, _ = strings.Cut(req.Target, "?")
	// A target in absolute form names its own host.
	if scheme, rest, ok := strings.Cut(p.path, "://"); ok && !strings.Contains(scheme, "/") {
		end := strings.IndexByte(rest+"/", '/')
		p.request.Host, p.path = rest[strings.LastIndexByte(rest[:end], '@')+1:end], "/"+rest[min(end+1, len(rest)):]
	}
	p.readTarget()
}

func (p *pass) readHTTP(r *http.Request) (viaProxy bool) {
	addr, viaProxy := p.limiter.clientAddr(p.policy, r)
	p.http = r
	p.request.Method, p.request.Host, p.request.Header = r.Method, r.Host, r.Header
	p.setAddr(addr)
	// EscapedPath alone would forget how a path was sent if it has an odd byte.
	if p.path, p.query = r.URL.RawPath, r.URL.RawQuery; p.path == "" || !p.spells(p.path, r.URL.Path) {
		p.path = r.URL.EscapedPath()
	}
	if p.path == "" {
		p.path = "/" + r.URL.Opaque
	}
	p.readTarget()
	return viaProxy
}

// spells reports whether raw is an encoding of path. Middleware that rewrites
// URL.Path may leave RawPath behind, and routers then ignore that.
func (p *pass) spells(raw, path string) bool {
	if len(raw) > maxPooledText {
		return string(route.AppendUnescaped(nil, raw)) == path
	}
	p.unescaped = route.AppendUnescaped(p.unescaped[:0], raw)
	return string(p.unescaped) == path
}

func (p *pass) setAddr(addr netip.Addr) {
	p.request.Addr, p.client = addr, p.policy.client(addr)
}

func (p *pass) readTarget() {
	own := ""
	if p.method = p.request.Method; p.method == http.MethodOptions && firstValue(p.request.Header, "Origin") != "" {
		if named := firstValue(p.request.Header, "Access-Control-Request-Method"); named != "" {
			p.method, own, p.preflight = named, p.method, true
		}
	}
	p.target.Reset(p.method, own, p.request.Host, p.path)
}

// readKeyAddr lets a key that is an address stand for that client.
func (p *pass) readKeyAddr() {
	if addr, ok := clientip.Parse(p.request.Key); ok {
		if p.keyAddr = addr; !p.client.IsValid() {
			p.setAddr(addr)
		}
	}
}

func (p *pass) values() map[string]string {
	if p.request.Values == nil {
		p.request.Values = valuesOf(p.ctx)
	}
	return p.request.Values
}

func firstValue(header http.Header, canonicalName string) string {
	if values := header[canonicalName]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidRequest, fmt.Sprintf(format, args...))
}
