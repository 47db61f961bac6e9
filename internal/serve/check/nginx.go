package check

import (
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"github.com/weirlimit/weir"
)

const nginxPath = "/v1/nginx"

// The headers that deploy/nginx sets and reads.
const (
	addrHeader    = "Weir-Addr"
	methodHeader  = "Weir-Method"
	hostHeader    = "Weir-Host"
	targetHeader  = "Weir-Target"
	statusHeader  = "Weir-Status"
	refusalHeader = "Weir-Refusal"
)

// serveNginx answers auth_request, which knows only "yes" and 403, and drops
// its connection after a body. nginx cannot make a status or a line break of a
// variable either, so a refusal is packed into a header that nginx hands to
// serveNginxRefusal, whose response it passes to the client.
func (h *Handler) serveNginx(w http.ResponseWriter, r *http.Request) error {
	req, err := nginxRequest(r)
	if err != nil {
		return err
	}
	answer, err := h.limiter.Respond(r.Context(), req)
	switch {
	case err != nil:
		return err
	case answer.Allowed:
		writeAnswer(w, http.StatusOK, answer.Header, "")
	default:
		w.Header()[statusHeader] = []string{strconv.Itoa(answer.Status)}
		w.Header()[refusalHeader] = []string{h.pack(answer)}
		w.WriteHeader(http.StatusForbidden)
	}
	return nil
}

// A packed refusal is a query string of its headers and of these fields, which
// are in lower case as no header's name is.
const (
	statusField = "status"
	bodyField   = "body"
	ruleField   = "body-of" // names the rule in place of a long body
)

// maxPackedBody keeps a packed refusal well within nginx's proxy_buffer_size.
const maxPackedBody = 1 << 10

// pack takes over answer.Header.
func (h *Handler) pack(answer weir.Answer) string {
	fields := url.Values(answer.Header)
	fields.Set(statusField, strconv.Itoa(answer.Status))
	if len(answer.Body) <= maxPackedBody {
		fields.Set(bodyField, answer.Body)
	} else {
		fields.Set(ruleField, answer.Rule)
		h.bodies.remember(answer.Rule, answer.Body)
	}
	return fields.Encode()
}

// serveNginxRefusal unpacks a refusal. It decides and charges nothing, and any
// instance with the same rules can do it.
func (h *Handler) serveNginxRefusal(w http.ResponseWriter, r *http.Request) error {
	if err := refuseRebinding(r); err != nil {
		return err
	}
	fields, err := url.ParseQuery(lastValue(r.Header, refusalHeader))
	status, _ := strconv.Atoi(fields.Get(statusField))
	if err != nil || status < 400 || status > 599 {
		return badQuestion("%s must be as %s gave it", refusalHeader, nginxPath)
	}
	body := fields.Get(bodyField)
	if fields.Has(ruleField) {
		body = h.bodies.recall(fields.Get(ruleField), h.limiter)
	}
	delete(fields, statusField)
	delete(fields, bodyField)
	delete(fields, ruleField)
	writeAnswer(w, status, http.Header(fields), body)
	return nil
}

// longBodies holds refusals' bodies by rule, which spares a flood of refusals
// the copying of all rules.
type longBodies struct{ byRule sync.Map }

func (b *longBodies) remember(rule, body string) { b.byRule.Store(rule, body) }

func (b *longBodies) forget() { b.byRule.Clear() }

// recall returns nothing if a reload has just removed the rule.
func (b *longBodies) recall(name string, limiter *weir.Limiter) string {
	if body, ok := b.byRule.Load(name); ok {
		return body.(string)
	}
	for _, rule := range limiter.Rules() {
		if rule.Name == name {
			return rule.Response.Body
		}
	}
	return ""
}

func nginxRequest(r *http.Request) (weir.Request, error) {
	if err := refuseRebinding(r); err != nil {
		return weir.Request{}, err
	}
	addr, err := parseClient(addrHeader, lastValue(r.Header, addrHeader))
	if err != nil {
		return weir.Request{}, err
	}
	req := weir.Request{
		Addr:   addr,
		Method: lastValue(r.Header, methodHeader),
		Host:   lastValue(r.Header, hostHeader),
		Target: lastValue(r.Header, targetHeader),
		Header: r.Header,
	}
	if req.Method == "" || req.Target == "" {
		return weir.Request{}, badQuestion("%s or %s is missing; include the files of deploy/nginx", methodHeader, targetHeader)
	}
	return req, nil
}
