package weir

import (
	"net/http"
	"net/netip"
	"sync"

	"github.com/weirlimit/weir/internal/clientip"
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
// a pass after all: for a list, a ban or a line in the log.
func (l *Limiter) allowByShortcut(d *Decision, name, key string) bool {
	policy := l.policy.Load()
	r := policy.named[name]
	if r == nil || r.shortcut == nil || key == "" {
		return false
	}
	s := r.shortcut
	var id store.Fingerprint
	var client netip.Prefix
	if addr, isAddr := clientip.Parse(key); !isAddr || !s.keyedByIP {
		id = s.start.WithText(key)
	} else if l.standing(policy, addr) == ordinary {
		client = policy.client(addr)
		id = s.start.WithNetwork(client)
	} else {
		return false
	}
	taken, ok := l.inMemory.Take(id, &s.limit, s.cost, s.bans)
	if !ok || taken.Wait > 0 && !r.refusalLog.resting(taken.Now) {
		return false
	}
	d.Rule, d.Remaining, d.RetryAfter = r.Name, int(taken.Remaining), taken.Wait
	if d.Allowed, d.Status = taken.Wait == 0, http.StatusOK; !d.Allowed {
		d.Outcome, d.Status = Limited, r.refusals[Limited].Status
	}
	if observers := l.observers.Load(); observers != nil {
		announceShortcut(*observers, d, key, client)
	}
	return true
}

var shortcutEvents = sync.Pool{New: func() any { return &Event{Verdicts: []Verdict{{Counted: true}}} }}

func announceShortcut(observers []*observer, d *Decision, key string, client netip.Prefix) {
	e := shortcutEvents.Get().(*Event)
	v := &e.Verdicts[0]
	if v.Key.Start(d.Rule); client.IsValid() {
		v.Key.AddNetwork(client)
	} else {
		v.Key.AddText(key)
	}
	e.Decision, e.Client = *d, client
	v.Rule, v.Outcome, v.RetryAfter = d.Rule, d.Outcome, d.RetryAfter
	if e.tell(observers); len(key) <= maxPooledText {
		shortcutEvents.Put(e)
	}
}
