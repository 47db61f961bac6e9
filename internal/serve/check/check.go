// Package check answers proxies and applications that ask whether to admit a
// request. docs/check.md and deploy/openapi.yaml describe its endpoints.
package check

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/internal/quietlog"
	"github.com/weirlimit/weir/internal/respond"
)

// Handler serves the check listener.
type Handler struct {
	engine  *engine.Engine
	logger  *slog.Logger
	callers atomic.Pointer[netset.Set]
}

// New returns a handler that puts its callers' questions to eng.
func New(eng *engine.Engine, logger *slog.Logger, callers []string) (*Handler, error) {
	h := &Handler{engine: eng, logger: quietlog.New(logger).With("listener", "check")}
	return h, h.SetCallers(callers)
}

// SetCallers says who may ask, and so speak for any client. Each entry is an
// address, a CIDR, @list, or the word loopback or private. After an error nothing
// has changed.
func (h *Handler) SetCallers(entries []string) error {
	callers := new(netset.Set)
	for _, entry := range entries {
		if err := callers.AddFrom(h.engine.Policy().Lists, entry); err != nil {
			return err
		}
	}
	h.callers.Store(callers)
	return nil
}

// serve sets x's reply.
func (h *Handler) serve(x *exchange) {
	if err := h.route(x); err != nil {
		h.reject(x, err)
	}
}

func (h *Handler) route(x *exchange) error {
	path, _, _ := strings.Cut(x.target, "?")
	if path == "/healthz" {
		x.answer(http.StatusOK, "text/plain; charset=utf-8", "ok\n")
		return nil
	}
	if !h.callers.Load().Contains(x.peer) {
		return faultf(http.StatusForbidden, notACaller, x.peer)
	}
	var forProxies func(*Handler, *exchange) error
	switch {
	case path == "/v1/check":
		return h.serveCheck(x)
	case path == "/v1/report":
		return h.serveReport(x)
	case path == "/v1/lua":
		forProxies = (*Handler).serveLua
	case path == "/v1/lua/report":
		forProxies = (*Handler).serveLuaReport
	case path == nginxPath:
		forProxies = (*Handler).serveNginx
	case path == nginxPath+"/refusal":
		forProxies = (*Handler).serveNginxRefusal
	case path == "/v1/forward-auth":
		forProxies = (*Handler).serveForwardAuth
	case strings.HasPrefix(path, envoyPrefix):
		forProxies = (*Handler).serveEnvoy
	default:
		return faultf(http.StatusNotFound, "there is no such endpoint; ask /v1/check, /v1/report, /v1/lua, /v1/nginx, /v1/forward-auth or /v1/envoy")
	}
	if err := x.refuseRebinding(); err != nil {
		return err
	}
	return forProxies(h, x)
}

const notACaller = "%s is not in check.callers"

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
	if errors.Is(err, policy.ErrInvalid) {
		return &fault{http.StatusBadRequest, strings.TrimPrefix(err.Error(), policy.ErrInvalid.Error()+": ")}
	}
	return &fault{http.StatusServiceUnavailable, "no decision could be made"}
}

// reject also logs the cause, since a proxy may not show it to anyone.
func (h *Handler) reject(x *exchange, err error) {
	f := faultOf(err)
	h.logger.Warn(turnedAway, "caller", x.peer, "status", f.status, "error", err)
	if path, _, _ := strings.Cut(x.target, "?"); path == nginxPath {
		x.answer(f.status, "", "")
		x.add("Weir-Error", f.cause)
	} else {
		x.answer(f.status, respond.ProblemType, respond.Problem(f.status, f.cause, ""))
	}
	if x.add("Cache-Control", "no-store"); f.status == http.StatusMethodNotAllowed {
		x.add("Allow", http.MethodPost)
	}
}

const turnedAway = "turned a question away"
