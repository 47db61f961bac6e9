// Package check answers proxies and applications that ask whether to admit a
// request. deploy/openapi.yaml describes its endpoints.
package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/clientip"
	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/internal/quietlog"
)

// Settings are what a reload can change. Each entry is an address, a CIDR, or
// the word loopback or private.
type Settings struct {
	// Callers may ask, and speak for any client.
	Callers []string
	// TrustedProxies are the hops that /v1/forward-auth walks past.
	TrustedProxies []string
}

// Handler serves the check listener.
type Handler struct {
	limiter *weir.Limiter
	logger  *slog.Logger
	trust   atomic.Pointer[trust]
	bodies  longBodies
}

type trust struct{ callers, proxies netset.Set }

// New returns a handler that puts questions to limiter.
func New(limiter *weir.Limiter, logger *slog.Logger, settings Settings) (*Handler, error) {
	h := &Handler{limiter: limiter, logger: quietlog.New(logger).With("listener", "check")}
	if err := h.Update(settings); err != nil {
		return nil, err
	}
	return h, nil
}

// Update replaces the settings atomically. After an error nothing has changed.
func (h *Handler) Update(settings Settings) error {
	next := new(trust)
	if err := errors.Join(addAll(&next.callers, settings.Callers), addAll(&next.proxies, settings.TrustedProxies)); err != nil {
		return err
	}
	h.trust.Store(next)
	h.bodies.forget()
	return nil
}

func addAll(set *netset.Set, entries []string) error {
	for _, entry := range entries {
		if err := set.Add(entry); err != nil {
			return err
		}
	}
	return nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h.serve(w, r); err != nil {
		h.reject(w, r, err)
	}
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) error {
	trust := h.trust.Load()
	if caller := clientip.Peer(r.RemoteAddr); !trust.callers.Contains(caller) {
		return faultf(http.StatusForbidden, "%s is not in check.callers", caller)
	}
	switch r.URL.Path {
	case nginxPath:
		return h.serveNginx(w, r)
	case nginxPath + "/refusal":
		return h.serveNginxRefusal(w, r)
	case "/v1/lua":
		return h.serveLua(w, r)
	case "/v1/lua/report":
		return h.serveLuaReport(w, r)
	case "/healthz":
		writeAnswer(w, http.StatusOK, nil, "ok\n")
		return nil
	case "/v1/forward-auth":
		return h.serveForwardAuth(w, r, &trust.proxies)
	case "/v1/check":
		return h.serveCheck(w, r)
	case "/v1/report":
		return h.serveReport(w, r)
	}
	return faultf(http.StatusNotFound, "there is no such endpoint; ask /v1/check, /v1/report, /v1/nginx or /v1/forward-auth")
}

// fault is why a question gets no answer.
type fault struct {
	status int
	cause  string
}

func (f *fault) Error() string { return f.cause }

func faultf(status int, format string, args ...any) error {
	return &fault{status, fmt.Sprintf(format, args...)}
}

func badQuestion(format string, args ...any) error {
	return faultf(http.StatusBadRequest, format, args...)
}

func faultOf(err error) *fault {
	if known, ok := errors.AsType[*fault](err); ok {
		return known
	}
	if errors.Is(err, weir.ErrInvalidRequest) {
		return &fault{http.StatusBadRequest, strings.TrimPrefix(err.Error(), weir.ErrInvalidRequest.Error()+": ")}
	}
	return &fault{http.StatusServiceUnavailable, "no decision could be made"}
}

// reject also logs the cause, since a proxy may not show it to anyone.
func (h *Handler) reject(w http.ResponseWriter, r *http.Request, err error) {
	f := faultOf(err)
	if r.Context().Err() == nil {
		h.logger.Warn("turned a question away", "caller", r.RemoteAddr, "status", f.status, "error", err)
	}
	w.Header().Set("Cache-Control", "no-store")
	if r.URL.Path == nginxPath {
		w.Header().Set("Weir-Error", f.cause)
		w.WriteHeader(f.status)
		return
	}
	writeJSON(w, f.status, "application/problem+json", problem{http.StatusText(f.status), f.status, f.cause})
}

// problem is an RFC 9457 problem.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func writeJSON[T problem | verdict](w http.ResponseWriter, status int, contentType string, body T) {
	w.Header()["Content-Type"] = []string{contentType}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has left
}

// writeAnswer sends a decision as the client should see it.
func writeAnswer(w http.ResponseWriter, status int, header http.Header, body string) {
	maps.Copy(w.Header(), header)
	if body != "" {
		w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// parseClient reads the client's address as a caller gives it. If there is none
// it returns the zero address, and the rules decide whether they can do without.
func parseClient(field, text string) (netip.Addr, error) {
	switch addr, ok := clientip.Parse(text); {
	case ok, text == "":
		return addr, nil
	case text == "unix:": // nginx's $remote_addr for a Unix socket's peer
		return clientip.Peer(""), nil
	}
	return netip.Addr{}, badQuestion("%s: %.60q is not an IP address", field, text)
}

// refuseRebinding keeps web pages away from the endpoints for proxies. Those
// pass on a browser's Origin, so it tells nothing. But a question needs headers
// that a page may send only to its own origin, which leaves a page whose name
// has been pointed at loopback: it shows by that name and this port in Host.
func refuseRebinding(r *http.Request) error {
	name, port, err := net.SplitHostPort(r.Host)
	if err != nil {
		name, port = r.Host, "80"
	}
	if _, isAddress := clientip.Parse(name); isAddress || name == "" || strings.EqualFold(name, "localhost") {
		return nil
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if local == nil || !local.IP.IsLoopback() || port != strconv.Itoa(local.Port) {
		return nil
	}
	return faultf(http.StatusForbidden, "on loopback, ask by address or as localhost; any web page could own the name %.80q", name)
}
