package engine

import (
	"context"
	"time"
)

// patience returns how long the request would wait for a rule's limit. Beyond a
// bound on those who wait, it is refused instead.
func (e *Engine) patience(req *Request, r *RuleResult) time.Duration {
	delay := r.Rule.Delay
	if req.Mode == Charge || req.MaxWait > 0 {
		if delay == 0 && req.Patient && !r.countsStatus() {
			delay = req.MaxWait
		}
		delay = min(delay, req.MaxWait)
	}
	if delay > 0 && e.gates.Full() {
		return 0
	}
	return delay
}

// Wait sleeps out v.Delay. If ctx ends first, the request is refunded and v reads Limited.
func (v *Verdict) Wait(ctx context.Context) error {
	if v.Delay == 0 || !v.Admitted() {
		return nil
	}
	err := v.sleepOutDelay(ctx)
	if err != nil {
		v.refundAll(ctx)
		v.conclude()
	}
	return err
}

func (v *Verdict) sleepOutDelay(ctx context.Context) error {
	delay := v.Delay
	v.engine.gates.CountWaiters(1)
	defer v.engine.gates.CountWaiters(-1)
	err := v.sleep(ctx, delay)
	v.Delay, v.query.Now = 0, v.query.Now+delay.Microseconds()
	for i := range v.Rules {
		r := &v.Rules[i]
		if err != nil && r.paid && r.check.Result.Wait > 0 && !r.Rule.Shadow {
			r.Outcome, r.Wait = Limited, retrySoon
		}
		for j := range r.usage {
			r.usage[j].Reset = max(r.usage[j].Reset-delay, 0)
		}
	}
	return err
}

func (v *Verdict) sleep(ctx context.Context, d time.Duration) error {
	started, timer := time.Now(), time.NewTimer(d)
	defer timer.Stop()
	defer func() { v.queued += time.Since(started) }()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// holdForDelay makes a request that has paid wait its turn. It holds no slot
// meanwhile, so it passes the gates again afterwards.
func (e *Engine) holdForDelay(ctx context.Context, v *Verdict) (now standing, err error) {
	v.releaseHolds()
	if v.sleepOutDelay(ctx) == nil {
		if now = e.standing(e.Policy(), v.Request.Addr); now < denied {
			now = ordinary
			if v.anyRule((*RuleResult).hasGate) {
				now, err = e.judgeAtGates(ctx, v)
			}
		}
	}
	if err != nil || now >= denied || v.anyRule((*RuleResult).refuses) {
		v.refundAll(ctx)
	}
	return now, err
}
