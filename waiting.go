package weir

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weirlimit/weir/internal/engine/gate"
	"github.com/weirlimit/weir/store"
)

// Under Count.Status, a request that could overrun the allowance waits for
// those in flight to be answered, within these bounds.
const (
	reserveQueue = 256
	reserveWait  = 30 * time.Second
)

// The kinds of gate that one key can have, in the order in which a request
// takes them, so that no slot is held idle while it waits for an allowance.
const (
	reserveGate = iota
	preflightReserveGate
	slotGate
)

func (a applied) hasGate() bool { return a.rule.Concurrency.Max > 0 || a.reserves() && !a.rule.Shadow }

// reserves reports whether the request is charged only once its status is known.
func (a applied) reserves() bool { return len(a.rule.Count.Status) > 0 && len(a.limits.limits) > 0 }

// stop is a gate that the request must pass.
type stop struct {
	gate.Claim
	applied  *applied
	index    int // of applied, and of its check
	hold     **gate.Hold
	wait     time.Duration
	deadline time.Time // set when the request first waits there
	overflow Outcome
}

// judgeAtGates is ask for a request that needs a slot or a reserve. It takes
// them before anything is charged, so a request that overflows costs nothing.
func (p *pass) judgeAtGates() error {
	stops := p.stops()
	// A request that is refused anyway must not take a place from one that is
	// not. A reserve is the client's own, so there it is enough to look first
	// only before waiting.
	looked := slices.ContainsFunc(stops, func(s stop) bool { return !s.Learned })
	if looked {
		if refused, err := p.peek(); refused {
			return err
		}
	}
	for {
		for i := range stops {
			s := &stops[i]
			if *s.hold = p.limiter.gates.TryAcquire(s.Claim); *s.hold != nil {
				continue
			}
			if !looked {
				looked = true
				if refused, err := p.peek(); refused {
					return err
				}
			}
			if !p.waitAt(s) {
				return nil
			}
		}
		if crowded, err := p.askHolding(); !crowded {
			p.countShadowSlots()
			return err
		}
		p.releaseHolds()
	}
}

func (p *pass) stops() []stop {
	var stops []stop
	ticket := p.limiter.tickets.Add(1)
	for i := range p.applied {
		a, check := &p.applied[i], &p.asked.Checks[i]
		if a.rule.Shadow {
			continue
		}
		if a.reserves() {
			kind := uint64(reserveGate)
			if p.preflight {
				kind = preflightReserveGate
			}
			claim := gate.Claim{ID: gateID(kind, check), Weight: check.Cost, Capacity: a.limits.maxCost, Learned: true, Queue: reserveQueue, Ticket: ticket}
			stops = append(stops, stop{Claim: claim, applied: a, index: i, hold: &a.reserve, wait: reserveWait, overflow: Limited})
		}
		if c := a.rule.Concurrency; c.Max > 0 {
			claim := gate.Claim{ID: gateID(slotGate, check), Weight: 1, Capacity: int64(c.Max), Queue: c.Queue, Ticket: ticket}
			stops = append(stops, stop{Claim: claim, applied: a, index: i, hold: &a.slot, wait: c.Wait, overflow: Busy})
		}
	}
	// All requests take gates in one order, so none waits for another in a circle.
	slices.SortFunc(stops, func(a, b stop) int {
		return cmp.Or(cmp.Compare(a.ID[0], b.ID[0]), strings.Compare(a.applied.rule.Name, b.applied.rule.Name))
	})
	return stops
}

func gateID(kind uint64, check *store.Check) gate.ID {
	key := check.Key.Fingerprint()
	return gate.ID{kind, key.High, key.Low}
}

// waitAt queues at a gate. If it gets no hold, it refuses the request.
func (p *pass) waitAt(s *stop) bool {
	arrived := time.Now()
	if s.deadline.IsZero() {
		s.deadline = arrived.Add(s.wait)
	}
	// The store has been asked, and may know of more allowance than the gate
	// last learned: failures expire, and plans change.
	claim := s.Claim
	if left := p.remaining(s.index); claim.Learned && left != Unlimited {
		claim.Capacity, claim.Learned = int64(left), false
	}
	*s.hold = p.limiter.gates.Acquire(p.ctx, claim, s.deadline)
	p.queued += time.Since(arrived)
	if *s.hold == nil {
		s.applied.outcome, s.applied.wait = s.overflow, retrySoon
	}
	return *s.hold != nil
}

// peek asks the store without charging, and reports whether that ends the pass.
func (p *pass) peek() (refused bool, err error) {
	for i := range p.asked.Checks {
		p.asked.Checks[i].Mode, p.asked.Checks[i].Reserved = store.Peek, 0
	}
	err = p.ask()
	return err != nil || p.refused(), err
}

func (p *pass) refused() bool {
	return slices.ContainsFunc(p.applied, func(a applied) bool { return a.outcome != Admitted && !a.rule.Shadow })
}

// askHolding asks the store while all gates are held, and tells the reserves'
// gates how much allowance is left. Being crowded means waiting again.
func (p *pass) askHolding() (crowded bool, err error) {
	for i, a := range p.applied {
		if p.asked.Checks[i].Mode = a.rule.mode(); a.reserve != nil {
			p.asked.Checks[i].Reserved = a.reserve.Ahead
		}
	}
	if err := p.ask(); err != nil {
		return false, err
	}
	for i, a := range p.applied {
		if a.reserve == nil {
			continue
		}
		crowded = crowded || p.asked.Checks[i].Result.Verdict == store.Crowded
		if left := p.remaining(i); a.outcome == Admitted && left != Unlimited {
			a.reserve.Learn(int64(left))
		} else {
			a.reserve.Learn(math.MaxInt64) // there is nothing to wait for
		}
	}
	return crowded && !p.refused(), nil
}

// countShadowSlots reports what a shadow rule's concurrency would have turned
// away. Such a rule makes nobody wait, so its queue counts as slots.
func (p *pass) countShadowSlots() {
	for i := range p.applied {
		a := &p.applied[i]
		if c := a.rule.Concurrency; a.rule.Shadow && c.Max > 0 && a.outcome == Admitted && !p.refused() {
			claim := gate.Claim{ID: gateID(slotGate, &p.asked.Checks[i]), Weight: 1, Capacity: int64(c.Max) + int64(c.Queue)}
			if a.slot = p.limiter.gates.TryAcquire(claim); a.slot == nil {
				a.outcome, a.wait = Busy, retrySoon
			}
		}
	}
}

func (p *pass) releaseHolds() {
	for i := range p.applied {
		a := &p.applied[i]
		a.slot.Release()
		a.reserve.Release()
		a.slot, a.reserve = nil, nil
	}
}
