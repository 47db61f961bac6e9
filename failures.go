package weir

import (
	"context"
	"slices"

	"github.com/weirlimit/weir/store"
)

// statusUnknown is the status of a request that was abandoned, or whose handler
// panicked, before it was answered. It counts as a failure.
const statusUnknown = 0

// pendingFailure is what a Count.Status rule charges if the request fails.
type pendingFailure struct {
	statuses []int
	check    store.Check
}

// pendingFailures returns the charges that await the request's status. They
// outlive the pass.
func (p *pass) pendingFailures() []pendingFailure {
	var pending []pendingFailure
	for i, a := range p.applied {
		// What a shadow rule would have refused could not have failed.
		if a.reserves() && a.outcome == Admitted {
			check := p.asked.Checks[i]
			check.Key, check.Usage = check.Key.Clone(), make([]store.Usage, len(check.Limits))
			check.Mode, check.Reserved = store.Record, 0
			pending = append(pending, pendingFailure{a.rule.Count.Status, check})
		}
	}
	return pending
}

// record charges the pending failures that status stands for.
func (l *Limiter) record(ctx context.Context, pending []pendingFailure, status int) error {
	var checks []store.Check
	for _, failure := range pending {
		if status == statusUnknown || slices.Contains(failure.statuses, status) {
			checks = append(checks, failure.check)
		}
	}
	if len(checks) == 0 {
		return nil
	}
	return l.store.Decide(ctx, &store.Query{Checks: checks, Fallback: true})
}
