package weir

import (
	"slices"
	"time"

	"github.com/weirlimit/weir/internal/engine/gate"
	"github.com/weirlimit/weir/internal/route"
	"github.com/weirlimit/weir/store"
)

// applied is a rule that covers the request.
type applied struct {
	rule   *rule
	limits *limitSet // empty if the request is outside count.match

	// What the rule said, once the pass has decided.
	outcome Outcome
	wait    time.Duration
	newBan  bool

	slot    *gate.Hold // under Concurrency
	reserve *gate.Hold // under Count.Status
}

var noLimits = &limitSet{maxCost: store.MaxCount}

// selectRules adds a check for every rule that covers the request.
func (p *pass) selectRules() error {
	switch req := &p.request; {
	case req.Cost < 0:
		return invalid("the cost must be positive, not %d", req.Cost)
	case len(req.Rules) > 0:
		return p.selectNamed()
	case req.Key != "":
		return invalid("a key needs the name of its rule")
	case p.route != nil:
		return p.selectIfCovered(p.route)
	}
	p.candidates = p.policy.index.Candidates(p.candidates, &p.target)
	for _, i := range p.candidates {
		if err := p.selectIfCovered(p.policy.rules[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) selectNamed() error {
	for i, name := range p.request.Rules {
		r := p.policy.named[name]
		switch {
		case r == nil:
			return invalid("there is no rule named %.80q", name)
		case len(r.Limit) == 0 && r.Plan == nil:
			return invalid("rule %q only counts requests in flight, which takes the middleware or the gateway", name)
		case slices.Contains(p.request.Rules[:i], name):
			continue
		}
		var match route.Match
		if len(r.match) > 0 && p.path != "" {
			match, _ = p.target.Match(r.match)
		}
		var err error
		if p.request.Key == "" {
			err = p.selectIfConditionsHold(r, match)
		} else {
			if r.keyedByIP() {
				p.readKeyAddr()
			}
			err = p.add(r, match)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) selectIfCovered(r *rule) error {
	var match route.Match
	if len(r.match) > 0 {
		var ok bool
		if match, ok = p.target.Match(r.match); !ok {
			return nil
		}
	}
	if len(r.except) > 0 && p.target.Excepted(r.except) ||
		p.http != nil && (p.outer.decided(p.limiter, r.Name) || r.Skip != nil && r.Skip(p.http)) {
		return nil
	}
	return p.selectIfConditionsHold(r, match)
}

func (p *pass) selectIfConditionsHold(r *rule, match route.Match) error {
	if len(r.when) > 0 && !p.meets(r.when, false) {
		if !p.client.IsValid() && slices.ContainsFunc(r.when, condition.needsAddress) {
			return r.cannotAnswer("rule %q needs the client's address for its condition", r.Name)
		}
		return nil
	}
	if len(r.unless) > 0 && p.meets(r.unless, true) {
		return nil
	}
	return p.add(r, match)
}

// cannotAnswer returns the error for a question that r cannot take. A shadow
// rule steps aside instead, since it must change no answer.
func (r *rule) cannotAnswer(format string, args ...any) error {
	if r.Shadow {
		return nil
	}
	return invalid(format, args...)
}

// add appends r's check, reusing the buffers of the one that stood there before.
func (p *pass) add(r *rule, match route.Match) error {
	n := len(p.asked.Checks)
	checks := slices.Grow(p.asked.Checks, 1)[:n+1]
	check := &checks[n]
	if !p.buildKey(&check.Key, r, match) {
		return r.cannotAnswer("rule %q needs a key, or the client's address", r.Name)
	}
	limits := p.limitsOf(r)
	if check.Cost = int64(r.Cost); p.request.Cost > 0 {
		check.Cost = int64(p.request.Cost)
	}
	if check.Cost > limits.maxCost {
		return r.cannotAnswer("a cost of %d can never fit in rule %q, which admits at most %d at once", check.Cost, r.Name, limits.maxCost)
	}
	check.Limits, check.Usage = limits.limits, slices.Grow(check.Usage[:0], len(limits.limits))[:len(limits.limits)]
	check.Mode, check.Reserved, check.Result = r.mode(), 0, store.Result{}
	check.Preflight, check.Shadow, check.Client = p.preflight, r.Shadow, p.client
	if check.Bans, check.Forget = r.Ban, r.Forget; p.preflight {
		check.Bans = nil
	}
	p.asked.Checks = checks
	p.applied = append(p.applied, applied{rule: r, limits: limits})
	return nil
}

// mode says whether r is charged before the application answers.
func (r *rule) mode() store.Mode {
	if len(r.Count.Status) > 0 {
		return store.Peek
	}
	return store.Charge
}

func (p *pass) limitsOf(r *rule) *limitSet {
	if len(r.countMatch) > 0 && (p.path != "" || len(p.request.Rules) == 0) {
		if _, counted := p.target.Match(r.countMatch); !counted {
			return noLimits
		}
	}
	if r.Plan != nil {
		return p.planOf(r)
	}
	return r.limits
}

// planOf returns the rates of the request's plan, or the rule's own if the
// plan gives none that can be used.
func (p *pass) planOf(r *rule) *limitSet {
	req := p.request
	req.Values, req.Rules = p.values(), nil // the names may be the pass's own buffer
	if p.http != nil {
		req.Target = p.http.URL.RequestURI()
	}
	rates := r.Plan(p.ctx, req)
	if len(rates) == 0 {
		return r.limits
	}
	limits, fault := r.plans.compile(r, rates)
	if fault != nil {
		if r.faultLog.due(time.Now().UnixMicro()) {
			p.limiter.logger.Error("a plan gave unusable rates, so the rule's own limit applies", "rule", r.Name, "problem", fault.Problem)
		}
		return r.limits
	}
	return limits
}
