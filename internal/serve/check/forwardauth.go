package check

import (
	"net/http"
	"net/netip"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/clientip"
	"github.com/weirlimit/weir/internal/netset"
)

// serveForwardAuth answers Caddy and Traefik. They pass on the client's headers
// and Caddy its query, so only the four headers that they set describe the request.
func (h *Handler) serveForwardAuth(w http.ResponseWriter, r *http.Request, proxies *netset.Set) error {
	if err := refuseRebinding(r); err != nil {
		return err
	}
	hops := r.Header["X-Forwarded-For"]
	req := weir.Request{
		Addr:   clientip.Walk(netip.Addr{}, "X-Forwarded-For", hops, proxies),
		Method: lastValue(r.Header, "X-Forwarded-Method"),
		Host:   lastValue(r.Header, "X-Forwarded-Host"),
		Target: lastValue(r.Header, "X-Forwarded-Uri"),
		Header: r.Header,
	}
	if req.Method == "" || req.Target == "" {
		return badQuestion("X-Forwarded-Method or X-Forwarded-Uri is missing; the proxy must set both, with X-Forwarded-For and X-Forwarded-Host")
	}
	answer, err := h.limiter.Respond(r.Context(), req)
	if err != nil {
		return err
	}
	writeAnswer(w, answer.Status, answer.Header, answer.Body)
	return nil
}

// lastValue returns the proxy's own line, even if it added it to the client's.
func lastValue(header http.Header, canonicalName string) string {
	if values := header[canonicalName]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}
