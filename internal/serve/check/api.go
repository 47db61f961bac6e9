package check

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/duration"
)

// maxQuestion is the size in bytes of the largest body.
const maxQuestion = 64 << 10

var errTooLarge = faultf(http.StatusRequestEntityTooLarge, "the question is over 64 KB")

// verdict is the answer of /v1/check.
type verdict struct {
	Allowed    bool              `json:"allowed"`
	Status     int               `json:"status"`
	Rule       string            `json:"rule"`
	Remaining  int               `json:"remaining"`
	RetryAfter int64             `json:"retry_after"`
	Headers    map[string]string `json:"headers"`
	Body       string            `json:"body"`
}

func (h *Handler) serveCheck(w http.ResponseWriter, r *http.Request) error {
	q, err := receive(w, r)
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
	answer, err := h.limiter.Respond(r.Context(), req)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, "application/json", verdictOf(answer))
	return nil
}

func verdictOf(answer weir.Answer) verdict {
	headers := make(map[string]string, len(answer.Header))
	for name, values := range answer.Header {
		// JSON keys have letter case, so they take the draft's and not net/http's.
		headers[strings.Replace(name, "Ratelimit", "RateLimit", 1)] = strings.Join(values, ", ")
	}
	return verdict{
		Allowed: answer.Allowed, Status: answer.Status, Rule: answer.Rule, Remaining: answer.Remaining,
		RetryAfter: duration.Seconds(answer.RetryAfter), Headers: headers, Body: answer.Body,
	}
}

func (h *Handler) serveReport(w http.ResponseWriter, r *http.Request) error {
	q, err := receive(w, r)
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
	// A failure counts even if its reporter does not wait.
	if err := h.limiter.Report(context.WithoutCancel(r.Context()), req, *q.Status); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// receive reads an application's question, whatever its Content-Type says.
func receive(w http.ResponseWriter, r *http.Request) (*question, error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, faultf(http.StatusMethodNotAllowed, "send the question as a POST")
	}
	// A page can post to any origin, but its browser always says so.
	if len(r.Header["Origin"])+len(r.Header["Sec-Fetch-Site"]) > 0 {
		return nil, faultf(http.StatusForbidden, "web pages may not ask, and the question has an Origin or Sec-Fetch-Site header; put the client's headers in \"headers\"")
	}
	if r.ContentLength > maxQuestion {
		return nil, errTooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxQuestion))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errTooLarge
	}
	if err != nil {
		return nil, badQuestion("the question did not arrive whole: %v", err)
	}
	return parseQuestion(body)
}
