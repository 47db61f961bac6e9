package weir

import (
	"net/http"
	"net/netip"
	"sync"

	"github.com/weirlimit/weir/internal/clientip"
	"github.com/weirlimit/weir/internal/namehash"
	"github.com/weirlimit/weir/store"
)

// shortcut holds what Allow needs to skip the pass for a plain rule in memory,
// where building the pass would cost more than deciding. A differential test
// holds the two ways together.
type shortcut struct {
	start     store.Fingerprint
	limit     store.Limit
	cost      int64
	bans      bool
	keyedByIP bool
}

// newShortcut returns nil unless r has one rate and takes its key as it is given.
func newShortcut(r *rule) *shortcut {
	if len(r.Limit) != 1 || r.Plan != nil || r.Shadow || len(r.Count.Status) > 0 ||
		len(r.key) == 1 && (r.key[0].source == fromNothing || r.key[0].source == fromParam) {
		return nil
	}
	return &shortcut{store.RuleFingerprint(r.Name), r.limits.limits[0], int64(r.Cost), len(r.Ban) > 0, r.keyedByIP()}
}

// allowByShortcut reports false, having charged nothing, if the question needs
// a pass after all: for a list, a ban, a line in the log, or to be timed.
func (l *Limiter) allowByShortcut(d *Decision, name, key string) bool {
	policy := l.policy.Load()
	r := policy.quickByName[namehash.Slot(name)]
	if r == nil || r.Name != name {
		r = policy.named[name]
	}
	if r == nil || r.shortcut == nil || key == "" || len(key) > maxPooledText {
		return false
	}
	var client netip.Prefix
	if addr, isAddr := clientip.Parse(key); isAddr && r.shortcut.keyedByIP {
		if l.standing(policy, addr) != ordinary {
			return false
		}
		client = policy.client(addr)
	}
	if observers := l.observers.Load(); observers != nil {
		return l.takeObserved(d, r, key, client, *observers)
	}
	if client.IsValid() {
		return l.take(d, r, r.shortcut.start.WithNetwork(client))
	}
	return l.take(d, r, r.shortcut.start.WithText(key))
}

func (l *Limiter) take(d *Decision, r *rule, key store.Fingerprint) bool {
	s := r.shortcut
	taken, ok := l.inMemory.Take(key, &s.limit, s.cost, s.bans)
	if !ok || taken.Wait > 0 && !r.refusalLog.resting(taken.Now) {
		return false
	}
	d.Rule, d.Remaining, d.RetryAfter = r.Name, int(taken.Remaining), taken.Wait
	if d.Allowed, d.Status = taken.Wait == 0, http.StatusOK; !d.Allowed {
		d.Outcome, d.Status = Limited, r.refusals[Limited].Status
	}
	return true
}

// timedOneIn is how seldom an observed call takes a pass instead, which is timed.
const timedOneIn = 256

// shortcutEvent is an event with room for its one verdict.
type shortcutEvent struct {
	Event
	verdict [1]Verdict
	uses    uint
	_       [64]byte // keeps another core's event off its cache lines
}

var shortcutEvents = sync.Pool{New: func() any {
	e := &shortcutEvent{verdict: [1]Verdict{{Counted: true}}}
	e.Verdicts = e.verdict[:]
	return e
}}

func (l *Limiter) takeObserved(d *Decision, r *rule, key string, client netip.Prefix, observers []*observer) bool {
	e := shortcutEvents.Get().(*shortcutEvent)
	v := &e.verdict[0]
	if v.Key.Start(r.Name); client.IsValid() {
		v.Key.AddNetwork(client)
	} else {
		v.Key.AddText(key)
	}
	e.uses++
	decided := e.uses%timedOneIn != 0 && l.take(d, r, v.Key.Fingerprint())
	if decided {
		// Field by field: copying what was written a moment ago would stall.
		ours := &e.Decision
		ours.Allowed, ours.Outcome, ours.Status = d.Allowed, d.Outcome, d.Status
		ours.Rule, ours.Remaining, ours.RetryAfter = r.Name, d.Remaining, d.RetryAfter
		v.Rule, v.Outcome, v.RetryAfter, e.Client = r.Name, d.Outcome, d.RetryAfter, client
		e.tell(observers)
	}
	shortcutEvents.Put(e)
	return decided
}
