package engine

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/store"
)

// Ending is how an admitted request was answered.
type Ending struct {
	Status int
	// Own marks a status that is weir's and not the application's, such as a 502.
	// It can earn a refund, but is no failure of the client's.
	Own bool
}

// bill is what a request has been charged under one rule and key.
type bill struct {
	paid    bool  // its cost was taken at the start
	at      int64 // the store's receipt for that
	charged amounts
	real    int64 // the real cost, if known is set
	known   bool
}

// amounts are costs in the windows under an hour, and in the longer ones. Only
// those are refunded, so that a failing application stays protected.
type amounts [2]int64

func spanOf(limit store.Limit) int {
	if limit.Window < policy.MinRefunded {
		return 0
	}
	return 1
}

// countsStatus reports whether the request is charged only once its status is known.
func (r *RuleResult) countsStatus() bool {
	return len(r.Rule.CountStatus) > 0 && len(r.Limits.Store) > 0
}

// What a shadow rule would have refused could not have failed.
func (r *RuleResult) mayFail() bool { return r.countsStatus() && r.Outcome == Admitted }

func (r *RuleResult) awaitsEnding() bool {
	return r.mayFail() || r.paid && (len(r.Rule.Refund) > 0 || r.Rule.Settle != "")
}

// AwaitsEnding reports whether the answer's status can change what is charged. A
// front end then waits for it, even if the client has left.
func (v *Verdict) AwaitsEnding() bool {
	return v.Admitted() && v.ending.Status == 0 && v.anyRule((*RuleResult).awaitsEnding)
}

// AwaitsCost reports whether a real cost is still to come, so that a front end
// reads the answer to its end, even if the client has left.
func (v *Verdict) AwaitsCost() bool {
	return v.Admitted() && v.anyRule(func(r *RuleResult) bool { return r.paid && r.Rule.Settle != "" && !r.known })
}

// TakesCosts reports whether TakeCost may take any field.
func (v *Verdict) TakesCosts() bool { return len(v.Request.Policy.CostFields) > 0 }

// TakeCost reads a header or a trailer of the application's answer, and reports
// whether it is one that gives a real cost, which the client is not to see. A
// value that is no whole number keeps the estimate.
func (v *Verdict) TakeCost(name, value string) bool {
	if !slices.ContainsFunc(v.Request.Policy.CostFields, func(field string) bool { return strings.EqualFold(field, name) }) {
		return false
	}
	cost, err := strconv.ParseUint(strings.TrimSpace(value), 10, 63)
	for i := range v.Rules {
		if r := &v.Rules[i]; err == nil && strings.EqualFold(r.Rule.Settle, name) {
			r.setCost(int64(cost))
		}
	}
	return true
}

// SetCost gives the request's real cost under a rule, for the next Settle.
func (v *Verdict) SetCost(rule string, cost int64) {
	for i := range v.Rules {
		if r := &v.Rules[i]; r.Rule.Name == rule && cost >= 0 {
			r.setCost(cost)
		}
	}
}

func (r *RuleResult) setCost(cost int64) { r.real, r.known = min(cost, store.MaxQuota), true }

// due returns what the request should have been charged, for all that is known.
func (r *RuleResult) due(end Ending) amounts {
	cost := r.Cost
	if r.known {
		cost = r.real
	}
	switch {
	case r.mayFail() && !end.Own && slices.Contains(r.Rule.CountStatus, end.Status):
	case !r.paid:
		return amounts{}
	case slices.Contains(r.Rule.Refund, end.Status):
		return amounts{cost, 0}
	}
	return amounts{cost, cost}
}

// Settle brings the charges in line with the ending and with the real costs that
// are known. Call it before the status is sent, so that a client cannot learn of
// a failure before that is counted, and again if a cost comes later. The first
// ending holds. It logs the error that it returns.
func (v *Verdict) Settle(ctx context.Context, end Ending) error {
	if !v.Admitted() {
		return nil
	}
	if v.ending.Status == 0 {
		v.ending = end
	}
	_, err := v.adjust(ctx, nil, func(r *RuleResult) amounts { return r.due(v.ending) })
	for i := range v.Rules {
		v.Rules[i].reserve.Release()
	}
	return err
}

// refundAll takes back the charges of a request that is not served after all.
func (v *Verdict) refundAll(ctx context.Context) {
	_, _ = v.adjust(ctx, nil, func(*RuleResult) amounts { return amounts{} }) // it logs its error
}

// adjust charges or refunds what differs from due, and in the same step releases
// the leases of guesses. With once, it does nothing unless that check is admitted.
func (v *Verdict) adjust(ctx context.Context, once *store.Check, due func(*RuleResult) amounts) (applied bool, err error) {
	// A key stands in a query once, so windows that change by different amounts take two.
	var first, second []store.Check
	for i := range v.Rules {
		r := &v.Rules[i]
		if !r.paid && !r.countsStatus() {
			continue
		}
		now := due(r)
		change := amounts{now[0] - r.charged[0], now[1] - r.charged[1]}
		if r.charged = now; change == (amounts{}) && r.guessLease == (store.Lease{}) {
			continue
		}
		check := store.Check{Key: r.Key, Preflight: r.check.Preflight, Mode: store.Adjust, At: r.at, Capped: !r.paid, Lease: r.guessLease}
		r.guessLease = store.Lease{}
		other := check
		for _, limit := range r.Limits.Store {
			switch amount := change[spanOf(limit)]; {
			case amount == 0:
			case check.Cost == 0 || check.Cost == amount:
				check.Cost, check.Limits, check.Usage = amount, append(check.Limits, limit), append(check.Usage, store.Usage{})
			default:
				other.Cost, other.Limits, other.Usage = amount, append(other.Limits, limit), append(other.Usage, store.Usage{})
			}
		}
		if first = append(first, check); other.Cost != 0 {
			second = append(second, other)
		}
	}
	if len(first) == 0 {
		return false, nil // and once takes no room in the store
	}
	if once != nil {
		first = append(first, *once)
	}
	if err := v.tellStore(ctx, first); err != nil || once != nil && first[len(first)-1].Result.Verdict != store.Admitted {
		return false, err
	}
	return true, v.tellStore(ctx, second)
}

// tellStore makes changes that no client waits for, and that none can cancel.
func (v *Verdict) tellStore(ctx context.Context, checks []store.Check) error {
	if len(checks) == 0 {
		return nil
	}
	e := v.engine
	err := e.store.Decide(e.detach(ctx), &store.Query{Checks: checks, Fallback: true, Offline: v.Degraded})
	if err != nil {
		e.logger.Error("the store failed to settle a request", "error", err)
	}
	return err
}

func checkStatus(status int) error {
	if status < 100 || status > 599 {
		return policy.Invalid("%d is not an HTTP status", status)
	}
	return nil
}

// Report counts the failure of a request that was admitted earlier, for a front
// end that holds neither its verdict nor a receipt.
func (e *Engine) Report(ctx context.Context, req *Request, end Ending) error {
	if err := checkStatus(end.Status); err != nil {
		return err
	}
	v := NewVerdict()
	defer v.Release()
	if err := v.begin(e, req); err != nil {
		return err
	}
	if named := v.Request.Named(); len(named) > 0 && !slices.ContainsFunc(named, func(r *policy.Rule) bool { return len(r.CountStatus) > 0 }) {
		return policy.Invalid("rule %q counts no status, so there is nothing to report; give it count.status, or for a refund or a real cost send the receipt", named[0].Name)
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
