package engine

import (
	"context"
	"slices"

	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/store"
)

// Ending is how an admitted request was answered.
type Ending struct {
	Status int
	// Own marks a status that is weir's and not the application's, such as a 502.
	Own bool
}

// countsStatus reports whether the request is charged only once its status is known.
func (r *RuleResult) countsStatus() bool {
	return len(r.Rule.CountStatus) > 0 && len(r.check.Limits) > 0
}

// What a shadow rule would have refused could not have failed.
func (r *RuleResult) awaitsEnding() bool { return r.countsStatus() && r.Outcome == Admitted }

// AwaitsEnding reports whether Settle has work to do. A front end then waits for
// the application's answer, even if the client has left.
func (v *Verdict) AwaitsEnding() bool {
	return v.Admitted() && !v.settled && v.anyRule((*RuleResult).awaitsEnding)
}

// Settle charges what the ending calls for, the first time that it is called.
// Call it before the status is sent, so that a client cannot learn of a failure
// before that is counted.
func (v *Verdict) Settle(ctx context.Context, end Ending) error {
	if !v.AwaitsEnding() {
		return nil
	}
	v.settled = true
	q := &v.settling
	*q = store.Query{Checks: q.Checks[:0], Fallback: true}
	for i := range v.Rules {
		if r := &v.Rules[i]; r.awaitsEnding() && !end.Own && slices.Contains(r.Rule.CountStatus, end.Status) {
			check := *r.check
			check.Mode, check.Reserved, check.Usage = store.Record, 0, make([]store.Usage, len(check.Limits))
			q.Checks = append(q.Checks, check)
		}
	}
	var err error
	if len(q.Checks) > 0 {
		if err = v.engine.store.Decide(v.engine.detach(ctx), q); err != nil {
			v.engine.logger.Error("the store failed to count a failure", "error", err)
		}
	}
	for i := range v.Rules {
		v.Rules[i].reserve.Release()
	}
	return err
}

// Report settles a request that was admitted earlier, for a front end that does
// not hold its verdict.
func (e *Engine) Report(ctx context.Context, req *Request, end Ending) error {
	if end.Status < 100 || end.Status > 599 {
		return policy.Invalid("%d is not an HTTP status", end.Status)
	}
	v := NewVerdict()
	defer v.Release()
	if err := v.begin(e, req); err != nil {
		return err
	}
	if named := v.Request.Named(); len(named) > 0 && !slices.ContainsFunc(named, func(r *policy.Rule) bool { return len(r.CountStatus) > 0 }) {
		return policy.Invalid("rule %q counts no status, so there is nothing to report; give it count.status", named[0].Name)
	}
	if e.standing(v.Request.Policy, v.Request.Addr) != ordinary {
		return nil
	}
	if err := v.selectRules(ctx); err != nil {
		return err
	}
	if v.anyRule(func(r *RuleResult) bool { return r.Rule.Shadow && slices.Contains(r.Rule.CountStatus, end.Status) }) {
		if err := e.ask(e.detach(ctx), v, store.Look); err != nil {
			return err
		}
	}
	for i := range v.Rules {
		if r := &v.Rules[i]; !r.Rule.Shadow {
			r.Outcome = Admitted
		}
	}
	v.Outcome = Admitted
	return v.Settle(ctx, end)
}
