package weir

import (
	"context"
	"maps"
	"net/http"
	"sync"

	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/internal/respond"
)

// Allow charges one request by key to the named rule.
func (l *Limiter) Allow(ctx context.Context, rule, key string) (d Decision, err error) {
	plain, remaining, wait := l.core.Allow(rule, key)
	if plain == nil {
		return l.allowInFull(ctx, rule, key)
	}
	d.Rule, d.Remaining, d.RetryAfter = rule, int(remaining), wait
	if d.Allowed, d.Status = wait == 0, http.StatusOK; !d.Allowed {
		d.Outcome, d.Status = Limited, plain.Refusals[engine.Limited].Status
	}
	return d, nil
}

func (l *Limiter) allowInFull(ctx context.Context, rule, key string) (Decision, error) {
	name := oneName.Get().(*[1]string)
	defer oneName.Put(name)
	name[0] = rule
	return l.Decide(ctx, Request{Rules: name[:], Key: key})
}

var oneName = sync.Pool{New: func() any { return new([1]string) }}

// Decide charges the request to all of its rules, or to none. Since it does
// not see the request end, it leaves Concurrency aside, and a rule with
// Count.Status learns of failures only from [Limiter.Report].
//
// It fails with [ErrInvalidRequest] or the error of a done ctx. A store that is
// out of reach is no error: the rules' FailureMode decides.
func (l *Limiter) Decide(ctx context.Context, req Request) (Decision, error) {
	v, asked := engine.NewVerdict(), req.forEngine(ctx, engine.Charge)
	defer v.Release()
	if err := l.core.Decide(ctx, &asked, v); err != nil {
		return Decision{}, err
	}
	return decisionOf(v), nil
}

// Respond is Decide for callers that send the response themselves.
func (l *Limiter) Respond(ctx context.Context, req Request) (Answer, error) {
	v, asked := engine.NewVerdict(), req.forEngine(ctx, engine.Charge)
	defer v.Release()
	if err := l.core.Decide(ctx, &asked, v); err != nil {
		return Answer{}, err
	}
	var response respond.Response
	response.BuildForProxy(v)
	answer := Answer{decisionOf(v), http.Header{}, response.Body}
	response.AddTo(answer.Header)
	return answer, nil
}

// Report says how a request that Decide allowed was answered. It charges the
// rules whose Count.Status lists status, and no others. To name only rules that
// count no status is an [ErrInvalidRequest].
func (l *Limiter) Report(ctx context.Context, req Request, status int) error {
	asked := req.forEngine(ctx, engine.Charge)
	return l.core.Report(ctx, &asked, engine.Ending{Status: status})
}

func (req *Request) forEngine(ctx context.Context, mode policy.Mode) engine.Request {
	asked := engine.Request{
		Addr: req.Addr, Method: req.Method, Host: req.Host, Header: policy.HeaderMap(req.Header),
		Rules: req.Rules, Key: req.Key, Cost: int64(req.Cost), Costs: req.Costs, Mode: mode,
	}
	if asked.SetTarget(req.Target); req.Body != nil {
		asked.Body = policy.Bytes(req.Body)
	}
	if asked.Values = valuesOf(ctx); len(asked.Values) == 0 {
		asked.Values = req.Values
	} else if len(req.Values) > 0 {
		asked.Values = maps.Clone(asked.Values)
		maps.Copy(asked.Values, req.Values)
	}
	return asked
}
