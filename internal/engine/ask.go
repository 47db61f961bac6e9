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
func (e *Engine) judge(ctx context.Context, v *Verdict) (now standing, err error) {
	v.meetReturn()
	switch mode := v.Request.Mode; {
	case v.anyRule((*RuleResult).refuses):
		return ordinary, nil
	case mode != Hold:
		return ordinary, e.ask(ctx, v, storeModes[mode])
	case v.anyRule((*RuleResult).hasGate):
		now, err = e.judgeAtGates(ctx, v)
	default:
		err = e.ask(ctx, v, store.Charge)
	}
	if v.Delay > 0 {
		return e.holdForDelay(ctx, v)
	}
	return now, err
}

var storeModes = [...]store.Mode{Charge: store.Charge, Screen: store.Peek, Look: store.Look}

// A crowded request is not refused: it waits, and is judged again.
var storeOutcomes = [...]Outcome{store.Admitted: Admitted, store.Crowded: Admitted, store.Limited: Limited, store.Banned: Banned}

// ask puts the checks to the store, and copies its answers to the rules' results.
func (e *Engine) ask(ctx context.Context, v *Verdict, mode store.Mode) error {
	q := &v.query
	q.Checks = q.Checks[:len(v.Rules)]
	leasing := e.shared && mode == store.Charge && v.Request.Mode == Hold
	strictest, needed := policy.FailAllow, false
	for i := range v.Rules {
		r := &v.Rules[i]
		if e.readyCheck(v, r, mode); r.needsStore() || leasing && r.leasesSlot() {
			if needed = true; !r.Rule.Shadow {
				strictest = max(strictest, v.failureMode(r))
			}
		}
	}
	if !needed {
		return nil
	}
	if leasing {
		v.askLeases()
	}
	// A request that has waited for the store in vain does not wait again.
	q.Fallback, q.Offline = strictest == policy.FailLocal, v.Degraded
	err := e.callStore(ctx, v)
	if err != nil && !errors.Is(err, store.ErrUnavailable) {
		return err
	}
	v.Degraded = err != nil || q.Degraded
	admitted := err == nil
	for i := range q.Checks {
		if check := &q.Checks[i]; err != nil {
			check.Result = store.Result{}
		} else if check.Result.Verdict != store.Admitted && !check.Shadow {
			admitted = false
		}
	}
	for i := range v.Rules {
		switch r := &v.Rules[i]; {
		case r.Fault != policy.NoFault, r.Limits.Denies, r.paid:
		case err == nil:
			e.readResult(ctx, v, r, admitted)
		default:
			r.usage = r.usage[:0]
			if (r.needsStore() || leasing && r.leasesSlot()) && v.failureMode(r) == policy.FailDeny {
				r.Outcome, r.Wait = Unavailable, retrySoon
			}
		}
	}
	if leasing {
		v.readLeases(admitted)
	}
	return nil
}

func (e *Engine) readyCheck(v *Verdict, r *RuleResult, mode store.Mode) {
	check := r.check
	check.Mode, check.Reserved, check.Lease = mode, 0, store.Lease{}
	if r.paid {
		check.Limits, check.Bans, check.Usage = nil, nil, nil
		return
	}
	r.usage = slices.Grow(r.usage[:0], len(check.Limits))[:len(check.Limits)]
	check.Usage, check.Delay = r.usage, e.patience(&v.Request.Request, r)
	check.Refundable = r.Rule.Refundable || check.Delay > 0
	if mode == store.Charge && r.countsStatus() {
		if check.Mode = store.Peek; r.reserve.Held() {
			check.Reserved = r.reserve.Ahead
		}
	}
	if v.Request.OnlyLooks(r.Cover) {
		check.Mode = store.Look
	}
}

// readResult takes the store's answer to a check, in a query that was admitted or not.
func (e *Engine) readResult(ctx context.Context, v *Verdict, r *RuleResult, admitted bool) {
	check := r.check
	if r.Outcome, r.Wait = storeOutcomes[check.Result.Verdict], 0; r.Outcome != Admitted {
		if r.Wait = check.Result.Wait; check.Result.NewBan {
			r.NewBan = true
			e.logBan(ctx, v, r)
		}
	} else if admitted && check.Mode == store.Charge && len(check.Limits) > 0 {
		if r.bill = (bill{paid: true, at: check.Receipt(v.query.Now), charged: amounts{r.Cost, r.Cost}}); !check.Shadow {
			v.Delay = max(v.Delay, check.Result.Wait)
		}
	}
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
