package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/store"
)

// judge sets the outcome of every rule. It returns the client's standing, which
// can change while the request queues.
func (e *Engine) judge(ctx context.Context, v *Verdict) (standing, error) {
	v.meetReturn()
	switch mode := v.Request.Mode; {
	case v.anyRule((*RuleResult).refuses):
		return ordinary, nil
	case mode == Hold && v.anyRule((*RuleResult).hasGate):
		return e.judgeAtGates(ctx, v)
	default:
		return ordinary, e.ask(ctx, v, storeModes[mode])
	}
}

var storeModes = [...]store.Mode{Charge: store.Charge, Hold: store.Charge, Screen: store.Peek, Look: store.Look}

// A crowded request is not refused: it waits, and is judged again.
var storeOutcomes = [...]Outcome{store.Admitted: Admitted, store.Crowded: Admitted, store.Limited: Limited, store.Banned: Banned}

// ask puts the checks to the store, and copies its answers to the rules' results.
func (e *Engine) ask(ctx context.Context, v *Verdict, mode store.Mode) error {
	strictest, needed := policy.FailAllow, false
	for i := range v.Rules {
		r := &v.Rules[i]
		check := r.check
		check.Usage = slices.Grow(check.Usage[:0], len(check.Limits))[:len(check.Limits)]
		if check.Mode, check.Reserved = mode, 0; mode == store.Charge && r.countsStatus() {
			if check.Mode = store.Peek; r.reserve.Held() {
				check.Reserved = r.reserve.Ahead
			}
		}
		if v.Request.OnlyLooks(r.Cover) {
			check.Mode = store.Look
		}
		if needed = needed || r.needsStore(); r.needsStore() && !r.Rule.Shadow {
			strictest = max(strictest, v.failureMode(r))
		}
	}
	if !needed {
		return nil
	}
	// A request that has waited for the store in vain does not wait again.
	v.query.Fallback, v.query.Offline = strictest == policy.FailLocal, v.Degraded
	err := e.callStore(ctx, v)
	if err != nil && !errors.Is(err, store.ErrUnavailable) {
		return err
	}
	v.Degraded = err != nil || v.query.Degraded
	for i := range v.Rules {
		switch r := &v.Rules[i]; {
		case r.Fault != policy.NoFault, r.Limits.Denies:
		case err == nil:
			r.Outcome, r.Wait = storeOutcomes[r.check.Result.Verdict], r.check.Result.Wait
			if r.check.Result.NewBan {
				r.NewBan = true
				e.logBan(ctx, v, r)
			}
		default:
			r.check.Usage, r.check.Result = r.check.Usage[:0], store.Result{}
			if r.needsStore() && v.failureMode(r) == policy.FailDeny {
				r.Outcome, r.Wait = Unavailable, retrySoon
			}
		}
	}
	return nil
}

func (r *RuleResult) needsStore() bool { return len(r.check.Limits)+len(r.check.Bans) > 0 }

func (v *Verdict) failureMode(r *RuleResult) policy.FailureMode {
	return cmp.Or(r.Rule.OnFailure, v.Request.Policy.OnFailure)
}

func (e *Engine) callStore(ctx context.Context, v *Verdict) error {
	if mode := v.Request.Mode; mode == Hold || mode == Screen {
		ctx = e.detach(ctx)
	}
	if !v.timed {
		return e.store.Decide(ctx, &v.query)
	}
	started := sinceStart()
	err := e.store.Decide(ctx, &v.query)
	v.StoreElapsed += sinceStart() - started
	return err
}

// detach keeps a client that hangs up from cancelling a call to the store, which
// has its own timeout. The memory store ignores its context.
func (e *Engine) detach(ctx context.Context) context.Context {
	if e.inMemory != nil {
		return ctx
	}
	return context.WithoutCancel(ctx)
}
