package weir

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/weirlimit/weir/store"
)

// ErrInvalidRequest is wrapped by the error for a question that cannot be
// answered, such as one about an unknown rule. Nothing was charged.
var ErrInvalidRequest = errors.New("invalid request")

// Request is a question for the limiter. Set what its rules need.
type Request struct {
	// Addr is the client. Forwarding headers in Header are not read; see
	// [Limiter.ClientAddr].
	Addr netip.Addr

	Method, Host string
	// Target is the path and query as the client sent them.
	Target string
	// Header has canonical names, as in net/http.
	Header http.Header
	// Values serves "value:NAME" keys and conditions. If it is nil, those
	// of [WithValue] are used.
	Values map[string]string

	// Rules names the rules to apply, whatever their Match and Except say.
	// If it is empty, the configured rules that cover the request apply.
	Rules []string
	// Key is who is counted under the named Rules, in place of their own keys
	// and conditions. For a rule whose key has one part it is that part's value.
	Key string
	// Cost replaces the cost of each rule if it is not zero.
	Cost int
}

// Outcome is how a request fared.
type Outcome uint8

// The outcomes, with the status that each gets by default.
const (
	Admitted    Outcome = iota // 200
	Limited                    // 429: over a limit
	Banned                     // 403: by a rule, or by hand
	Denied                     // 403: on the deny list
	Busy                       // 503: over a rule's concurrency
	Unavailable                // 503: the store is out of reach, under FailDeny
	outcomes
)

func (o Outcome) String() string {
	return [outcomes]string{"admitted", "limited", "banned", "denied", "busy", "unavailable"}[o]
}

// Unlimited is Decision.Remaining when no limit applied.
const Unlimited = -1

// Decision is the limiter's answer.
type Decision struct {
	Allowed bool
	Outcome Outcome
	// Degraded reports that the shared store was out of reach.
	Degraded bool
	// Status is the HTTP status of the refusal, or 200.
	Status int
	// Rule is the refusing rule with the longest wait or, if the request is
	// allowed, the rule with the least remaining. It is empty for the deny list,
	// for a manual ban, and if no limit applied.
	Rule string
	// Remaining is what is left of that rule's tightest limit.
	Remaining int
	// RetryAfter is the exact time until the same request would be allowed. It is
	// zero if it is allowed now, or denied for good.
	RetryAfter time.Duration
}

// Answer is a decision and the HTTP response that goes with it.
type Answer struct {
	Decision
	// Header has the rate limit fields, and all else that a refusal carries.
	Header http.Header
	// Body is empty if the request is allowed.
	Body string
}

// Allow charges one request by key to the named rule.
func (l *Limiter) Allow(ctx context.Context, rule, key string) (d Decision, err error) {
	if l.inMemory != nil && l.allowByShortcut(&d, rule, key) {
		return d, nil
	}
	p := l.begin(ctx)
	p.readKey(rule, key)
	err = p.decide()
	d = p.decision
	p.end()
	return d, err
}

// Decide charges the request to all of its rules, or to none. Since it does
// not see the request end, it leaves Concurrency aside, and a rule with
// Count.Status learns of failures only from [Limiter.Report].
//
// It fails with [ErrInvalidRequest] or the error of a done ctx. A store that is
// out of reach is no error: the rules' FailureMode decides.
func (l *Limiter) Decide(ctx context.Context, req Request) (Decision, error) {
	p := l.begin(ctx)
	defer p.end()
	p.readRequest(&req)
	err := p.decide()
	return p.decision, err
}

// Respond is Decide for callers that send the response themselves.
func (l *Limiter) Respond(ctx context.Context, req Request) (Answer, error) {
	p := l.begin(ctx)
	defer p.end()
	p.readRequest(&req)
	if err := p.decide(); err != nil {
		return Answer{}, err
	}
	answer := Answer{Decision: p.decision, Header: http.Header{}}
	p.fields().addTo(answer.Header)
	if !answer.Allowed {
		refusal := p.refusal(answer.Header)
		answer.Header.Set("Content-Type", refusal.ContentType)
		answer.Body = refusal.Body
	}
	return answer, nil
}

// Report says how a request that Decide allowed was answered. It charges the
// rules whose Count.Status lists status, and no others.
func (l *Limiter) Report(ctx context.Context, req Request, status int) error {
	if status < 100 || status > 599 {
		return invalid("%d is not an HTTP status", status)
	}
	p := l.begin(ctx)
	defer p.end()
	p.readRequest(&req)
	if err := p.selectRules(); err != nil {
		return err
	}
	if l.standing(p.policy, p.request.Addr) != ordinary {
		return nil
	}
	// What a shadow rule would have refused could not have failed.
	pending := slices.DeleteFunc(p.pendingFailures(), func(f pendingFailure) bool {
		return f.check.Shadow && slices.Contains(f.statuses, status) && l.look(ctx, []store.Check{f.check})[0] > 0
	})
	return l.record(ctx, pending, status)
}
