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

// standing is what the lists and the manual bans say of an address.
type standing uint8

const (
	ordinary standing = iota
	exempt
	denied
	bannedByHand
)

// decide sets p.decision. It is the one path that every request takes.
func (p *pass) decide() error {
	started := p.startTimer()
	if err := p.selectRules(); err != nil {
		return err
	}
	switch p.limiter.standing(p.policy, p.request.Addr) {
	case ordinary:
		if err := p.judge(); err != nil {
			p.releaseHolds()
			return err
		}
		p.conclude()
	case exempt:
		p.dropRules()
		p.conclude()
	case denied:
		p.dropRules()
		p.decision = Decision{Outcome: Denied, Status: http.StatusForbidden}
	case bannedByHand:
		wait := max(p.limiter.store.ManualBan(p.request.Addr), p.waitBehindBan(), time.Microsecond)
		p.dropRules()
		p.decision = Decision{Outcome: Banned, Status: http.StatusForbidden, RetryAfter: wait}
	}
	if !p.onlyRefuses || !p.decision.Allowed {
		p.announce(started)
	}
	return nil
}

func (l *Limiter) standing(policy *policy, addr netip.Addr) standing {
	if !addr.IsValid() {
		return ordinary
	}
	isDenied, listed := policy.denied.Longest(addr)
	switch {
	case isDenied:
		return denied
	case l.store.ManualBan(addr) > 0:
		return bannedByHand
	case listed:
		return exempt
	}
	return ordinary
}

func (p *pass) dropRules() { p.applied, p.asked.Checks = p.applied[:0], p.asked.Checks[:0] }

// judge sets the outcome of every applied rule.
func (p *pass) judge() error {
	if p.onlyRefuses {
		_, err := p.peek()
		return err
	}
	if p.http != nil && slices.ContainsFunc(p.applied, applied.hasGate) {
		return p.judgeAtGates()
	}
	return p.ask()
}

// ask puts the checks to the store and copies its verdicts to the applied rules.
func (p *pass) ask() error {
	mode, needed := FailAllow, false
	for i := range p.applied {
		a, check := &p.applied[i], &p.asked.Checks[i]
		if !needsStore(check) {
			continue
		}
		needed = true
		if own := p.failureMode(a.rule); mode != FailDeny && own != FailAllow && !a.rule.Shadow {
			mode = own
		}
	}
	if !needed {
		return nil
	}
	p.asked.Fallback = mode == FailLocal
	err := p.callStore()
	if err != nil && !errors.Is(err, store.ErrUnavailable) {
		return err
	}
	p.decision.Degraded = err != nil || p.asked.Degraded
	for i := range p.applied {
		a, check := &p.applied[i], &p.asked.Checks[i]
		if err != nil {
			p.judgeWithoutStore(a, check)
			continue
		}
		a.outcome, a.wait = verdictOutcomes[check.Result.Verdict], check.Result.Wait
		if check.Result.NewBan {
			a.newBan = true
			p.logBan(check)
		}
	}
	return nil
}

func needsStore(check *store.Check) bool { return len(check.Limits)+len(check.Bans) > 0 }

// A crowded request is not refused: it waits, and is judged again.
var verdictOutcomes = [...]Outcome{store.Admitted: Admitted, store.Crowded: Admitted, store.Limited: Limited, store.Banned: Banned}

func (p *pass) callStore() error {
	ctx := p.ctx
	if p.http != nil {
		// The store has its own timeout, and hanging up must not dodge a charge.
		ctx = context.WithoutCancel(ctx)
	}
	if !p.timed {
		return p.limiter.store.Decide(ctx, &p.asked)
	}
	started := sinceStart()
	err := p.limiter.store.Decide(ctx, &p.asked)
	p.storeElapsed += sinceStart() - started
	return err
}

func (p *pass) failureMode(r *rule) FailureMode {
	if r.OnFailure != "" {
		return r.OnFailure
	}
	return p.policy.onFailure
}

// retrySoon is the wait for a refusal whose end cannot be known.
const retrySoon = time.Second

func (p *pass) judgeWithoutStore(a *applied, check *store.Check) {
	if needsStore(check) && p.failureMode(a.rule) == FailDeny {
		a.outcome, a.wait = Unavailable, retrySoon
	}
	check.Usage, check.Result = check.Usage[:0], store.Result{}
}

// conclude makes one decision of the rules' outcomes.
func (p *pass) conclude() {
	d := &p.decision
	d.Remaining = Unlimited
	var refuser *applied
	for i := range p.applied {
		a := &p.applied[i]
		if a.rule.Shadow {
			continue
		}
		left := p.remaining(i)
		if a.outcome != Admitted && (refuser == nil || a.wait > refuser.wait || a.wait == refuser.wait && a.outcome == Banned && refuser.outcome != Banned) {
			refuser, d.Rule, d.Remaining = a, a.rule.Name, max(left, 0)
		} else if refuser == nil && left != Unlimited && (d.Remaining == Unlimited || left < d.Remaining) {
			d.Rule, d.Remaining = a.rule.Name, left
		}
	}
	if refuser == nil {
		d.Allowed, d.Status = true, http.StatusOK
		return
	}
	p.refuser = refuser.rule
	d.Outcome, d.RetryAfter, d.Status = refuser.outcome, refuser.wait, refuser.rule.refusals[refuser.outcome].Status
	p.releaseHolds()
}

// remaining returns what is left of the tightest limit of the i'th applied rule.
func (p *pass) remaining(i int) int {
	if p.applied[i].outcome == Banned {
		return 0
	}
	left := int64(Unlimited)
	for _, usage := range p.asked.Checks[i].Usage {
		if left == Unlimited || usage.Remaining < left {
			left = usage.Remaining
		}
	}
	return int(left)
}
