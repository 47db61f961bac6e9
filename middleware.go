package weir

import (
	"io"
	"net/http"
	"net/netip"

	"github.com/weirlimit/weir/internal/clientip"
)

// Handler guards every request to next by Config.Rules.
//
// Nested middleware decides separately, but charges a rule's name once a request.
func (l *Limiter) Handler(next http.Handler) http.Handler { return l.guard(nil, next) }

// Limit returns middleware that limits each client address to the given rates,
// such as "10/10s". It is short for [Limiter.Route], and panics as that does.
func (l *Limiter) Limit(name string, rates ...string) func(http.Handler) http.Handler {
	return l.Route(Rule{Name: name, Limit: Rates(rates...)})
}

// Route returns middleware that applies one rule, and the lists and manual
// bans, to the handlers that it wraps. Routes of one name share its counters.
// Without Match, a "param:NAME" key is the router's [http.Request.PathValue].
//
// Route panics if the rule is faulty, or if its name has other settings elsewhere.
func (l *Limiter) Route(spec Rule) func(http.Handler) http.Handler {
	r, err := l.register(spec)
	if err != nil {
		panic("weir: " + err.Error())
	}
	return func(next http.Handler) http.Handler { return l.guard(r, next) }
}

func (l *Limiter) guard(route *rule, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.skip != nil && l.skip(r) {
			next.ServeHTTP(w, r)
		} else if v := l.admit(w, r, route); v != nil {
			v.serve(w, r, next)
		}
	})
}

// admit returns the visit of an admitted request, and answers any other.
func (l *Limiter) admit(w http.ResponseWriter, r *http.Request, route *rule) *visit {
	p := l.begin(r.Context())
	defer p.end()
	defer p.releaseHolds() // in case a hook panics; a visit takes them over
	p.route, p.outer = route, visitOf(r.Context())
	viaProxy := p.readHTTP(r)
	if err := p.decide(); err != nil {
		// Rules were checked when they were set and every peer has an address,
		// so only a store of the program's own gets here.
		l.logger.Error("the store failed", "error", err)
		p.dropRules()
		p.refuser, p.decision = nil, Decision{Outcome: Unavailable, Status: http.StatusServiceUnavailable, RetryAfter: retrySoon}
	}
	if p.decision.Allowed {
		return p.startVisit(viaProxy)
	}
	p.refuse(w, r)
	return nil
}

// Refuse answers r as [Limiter.Handler] would, if that would refuse it at once.
// Otherwise it charges and writes nothing, and reports false. It is for turning
// a flood away before costly work that must precede Handler.
func (l *Limiter) Refuse(w http.ResponseWriter, r *http.Request) bool {
	if l.skip != nil && l.skip(r) {
		return false
	}
	p := l.begin(r.Context())
	defer p.end()
	p.outer, p.onlyRefuses = visitOf(r.Context()), true
	p.readHTTP(r)
	if p.decide() != nil || p.decision.Allowed {
		return false
	}
	p.refuse(w, r)
	return true
}

func (p *pass) refuse(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	if p.preflight && p.approvePreflight(header) {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	p.fields().addTo(header)
	refusal := p.refusal(header)
	if p.limiter.onRefuse != nil {
		p.limiter.onRefuse(w, r, p.decision)
		return
	}
	header["Content-Type"] = []string{refusal.ContentType}
	w.WriteHeader(refusal.Status)
	_, _ = io.WriteString(w, refusal.Body)
}

// ClientAddr returns the address that the middleware counts r under: its peer,
// or the client that a trusted proxy names.
func (l *Limiter) ClientAddr(r *http.Request) netip.Addr {
	addr, _ := l.clientAddr(l.policy.Load(), r)
	return addr
}

func (l *Limiter) clientAddr(policy *policy, r *http.Request) (addr netip.Addr, viaProxy bool) {
	peer := clientip.Peer(r.RemoteAddr)
	if policy.trusted.Contains(peer) {
		return clientip.Walk(peer, policy.clientHeader, r.Header[policy.clientHeader], &policy.trusted), true
	}
	if !l.proxyHint.Load() && (peer.IsPrivate() || peer.IsLoopback()) {
		l.hintAtProxy(peer, r.Header, policy.clientHeader)
	}
	return peer, false
}

// hintAtProxy says, once, that all clients of a proxy are being counted as one.
func (l *Limiter) hintAtProxy(peer netip.Addr, header http.Header, configured string) {
	for _, name := range [...]string{configured, "X-Forwarded-For", "X-Real-Ip", "Forwarded"} {
		if len(header[name]) > 0 && l.proxyHint.CompareAndSwap(false, true) {
			l.logger.Warn("a peer that is not trusted sent a forwarding header, so all its clients count as one; "+
				"if it is your proxy, add it to client.trusted_proxies (--trusted-proxies, Config.TrustedProxies)",
				"peer", peer, "header", name)
		}
	}
}
