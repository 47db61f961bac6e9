package check

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/weirlimit/weir/internal/clientip"
	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/internal/serve/envoy"
)

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Under ext_authz a client's gRPC call is a question like any other.
	if envoy.IsCall(r) && !strings.HasPrefix(r.RequestURI, "/v1/") {
		h.serveCall(w, r)
		return
	}
	x := newExchange()
	defer x.release()
	x.method, x.host, x.target, x.header = r.Method, r.Host, r.RequestURI, policy.HeaderMap(r.Header)
	x.body, x.length, x.peer = r.Body, r.ContentLength, clientip.Peer(r.RemoteAddr)
	x.local, _ = r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	h.serve(x)
	for _, field := range x.reply.Fields {
		w.Header().Add(field.Name, strings.Clone(field.Value))
	}
	if x.reply.Body != "" {
		w.Header().Set("Content-Length", strconv.Itoa(len(x.reply.Body)))
	}
	w.WriteHeader(x.reply.Status)
	_, _ = io.WriteString(w, x.reply.Body) // fails only if the caller has left
}

func (h *Handler) serveCall(w http.ResponseWriter, r *http.Request) {
	var err error
	caller := clientip.Peer(r.RemoteAddr)
	if h.callers.Load().Contains(caller) {
		err = envoy.Serve(h.engine, w, r)
	} else {
		err = &envoy.Fault{Code: envoy.PermissionDenied, Cause: fmt.Sprintf(notACaller, caller)}
	}
	if err != nil {
		h.logger.Warn(turnedAway, "caller", caller, "error", err)
		envoy.Fail(w, err)
	}
}
