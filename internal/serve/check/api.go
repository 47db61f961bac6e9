package check

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/weirlimit/weir/internal/duration"
	"github.com/weirlimit/weir/internal/engine"
)

// maxQuestion is the size in bytes of the largest body.
const maxQuestion = 64 << 10

var errTooLarge = faultf(http.StatusRequestEntityTooLarge, "the question is over 64 KB")

// decision is the answer of /v1/check.
type decision struct {
	Allowed    bool              `json:"allowed"`
	Status     int               `json:"status"`
	Rule       string            `json:"rule"`
	Remaining  int64             `json:"remaining"`
	RetryAfter int64             `json:"retry_after"`
	Headers    map[string]string `json:"headers"`
	Body       string            `json:"body"`
	Degraded   bool              `json:"degraded"`
}

func (h *Handler) serveCheck(x *exchange) error {
	q, err := x.receive()
	if err != nil {
		return err
	}
	if q.Status != nil {
		return badQuestion(`"status" belongs in a question to /v1/report`)
	}
	req, err := q.request()
	if err != nil {
		return err
	}
	if err := h.decide(x, &req); err != nil {
		return err
	}
	body, err := json.Marshal(x.decision())
	x.answer(http.StatusOK, "application/json", string(body)+"\n")
	return err
}

func (x *exchange) decision() decision {
	v := x.verdict
	x.reply.BuildForProxy(v)
	headers := make(map[string]string, len(x.reply.Fields))
	for _, field := range x.reply.Fields {
		// JSON keys have letter case, so they take the draft's and not net/http's.
		name := strings.Replace(field.Name, "Ratelimit", "RateLimit", 1)
		if earlier, repeated := headers[name]; repeated {
			field.Value = earlier + ", " + field.Value
		}
		headers[name] = field.Value
	}
	return decision{
		Allowed: v.Admitted(), Status: cmp.Or(x.reply.Status, http.StatusOK), Rule: v.Rule, Remaining: v.Remaining,
		RetryAfter: duration.Seconds(v.RetryAfter), Headers: headers, Body: x.reply.Body, Degraded: v.Degraded,
	}
}

func (h *Handler) serveReport(x *exchange) error {
	q, err := x.receive()
	if err != nil {
		return err
	}
	if q.Status == nil {
		return badQuestion(`"status" is missing; give the status with which the request was answered`)
	}
	req, err := q.request()
	if err != nil {
		return err
	}
	x.answer(http.StatusNoContent, "", "")
	return h.engine.Report(context.Background(), &req, engine.Ending{Status: *q.Status})
}

// receive reads an application's question, whatever its Content-Type says.
func (x *exchange) receive() (*question, error) {
	switch {
	case x.method != http.MethodPost:
		return nil, faultf(http.StatusMethodNotAllowed, "send the question as a POST")
	// A page can post to any origin, but its browser always says so.
	case len(x.values("Origin"))+len(x.values("Sec-Fetch-Site")) > 0:
		return nil, faultf(http.StatusForbidden, "web pages may not ask, and the question has an Origin or Sec-Fetch-Site header; put the client's headers in \"headers\"")
	case x.length > maxQuestion:
		return nil, errTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(x.body, maxQuestion+1))
	switch {
	case err != nil:
		return nil, badQuestion("the question did not arrive whole: %v", err)
	case len(body) > maxQuestion:
		return nil, errTooLarge
	}
	return parseQuestion(body)
}
