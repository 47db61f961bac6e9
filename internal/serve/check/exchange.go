package check

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"github.com/weirlimit/weir/internal/clientip"
	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/internal/respond"
)

// exchange is a question and its reply, whichever version of HTTP carries them.
// The reply's strings may borrow from the question, until release.
type exchange struct {
	method, host, target string
	header               policy.Header
	body                 io.Reader
	length               int64 // of the body; negative if it is not declared
	peer                 netip.Addr
	local                net.Addr

	verdict *engine.Verdict
	reply   respond.Response
	lines   []string
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func newExchange() *exchange {
	x := exchanges.Get().(*exchange)
	x.verdict = engine.NewVerdict()
	return x
}

func (x *exchange) release() {
	x.verdict.Release()
	*x = exchange{reply: x.reply, lines: x.lines}
	exchanges.Put(x)
}

// decide is not cut short if the caller gives up: the client would go uncharged,
// and the store would never learn that Redis has stopped answering.
func (h *Handler) decide(x *exchange, req *engine.Request) error {
	return h.engine.Decide(context.Background(), req, x.verdict)
}

// values returns the lines of a header, until the next call.
func (x *exchange) values(name string) []string {
	x.lines = x.header.Values(x.lines[:0], name)
	return x.lines
}

// last returns the proxy's own line, even if it added it to the client's.
func (x *exchange) last(name string) string {
	if lines := x.values(name); len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

// answer starts the reply afresh. Its contentType may be empty.
func (x *exchange) answer(status int, contentType, body string) {
	x.reply.Status, x.reply.Fields, x.reply.Body = status, x.reply.Fields[:0], body
	if contentType != "" {
		x.add("Content-Type", contentType)
	}
}

func (x *exchange) add(name, value string) {
	x.reply.Fields = append(x.reply.Fields, respond.Field{Name: name, Value: value})
}

// refuseRebinding keeps web pages away from the endpoints for proxies. Those
// pass on a browser's Origin, so it tells nothing. But a question needs headers
// that a page may send only to its own origin, which leaves a page whose name
// has been pointed at loopback: it shows by that name and this port in Host.
func (x *exchange) refuseRebinding() error {
	if x.host == "localhost" {
		return nil
	}
	name, port, err := net.SplitHostPort(x.host)
	if err != nil {
		name, port = x.host, "80"
	}
	if _, isAddress := clientip.Parse(name); isAddress || name == "" || strings.EqualFold(name, "localhost") {
		return nil
	}
	local, _ := x.local.(*net.TCPAddr)
	if local == nil || !local.IP.IsLoopback() || port != strconv.Itoa(local.Port) {
		return nil
	}
	return faultf(http.StatusForbidden, "on loopback, ask by address or as localhost; any web page could own the name %.80q", name)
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
