package weir

import (
	"net/netip"
	"slices"
	"time"

	"github.com/weirlimit/weir/store"
)

// Event describes one decision.
type Event struct {
	Decision Decision
	// Verdicts has an element for each rule that was applied. No rule is applied
	// to an address on a list or under a manual ban.
	Verdicts []Verdict

	// Client is the network that the request's address counts as, if it had one.
	Client netip.Prefix
	// Method, Host and Path are as the client sent them, of any length and bytes.
	// The query is left out, since it may hold secrets.
	Method, Host, Path string

	// Elapsed is how long the decision took, queueing aside, and StoreElapsed is
	// the store's part. Reading the clock costs as much as deciding in memory, so
	// most calls to Allow for a plain rule there are not timed, and have zero.
	Elapsed, StoreElapsed time.Duration
}

// Verdict is what one rule said, whatever the others did.
type Verdict struct {
	Rule    string
	Key     store.Key
	Outcome Outcome // for a shadow rule, what it would have been
	Shadow  bool
	// Counted is false for a request outside Count.Match, or with no limit.
	Counted bool
	// NewBan reports that this request started a ban.
	NewBan     bool
	RetryAfter time.Duration
}

// Clone returns a copy that stays valid.
func (e *Event) Clone() Event {
	clone := *e
	clone.Verdicts = slices.Clone(e.Verdicts)
	for i := range clone.Verdicts {
		clone.Verdicts[i].Key = e.Verdicts[i].Key.Clone()
	}
	return clone
}

type observer struct{ see func(*Event) }

// Observe calls see with every decision until stop is called. It is OnEvent
// without the copy: the event is valid only during the call, and must not be changed.
func (l *Limiter) Observe(see func(*Event)) (stop func()) {
	added := &observer{see}
	l.editObservers(func(all []*observer) []*observer { return append(all, added) })
	return func() {
		l.editObservers(func(all []*observer) []*observer {
			return slices.DeleteFunc(all, func(o *observer) bool { return o == added })
		})
	}
}

func (l *Limiter) editObservers(edit func([]*observer) []*observer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []*observer
	if current := l.observers.Load(); current != nil {
		all = slices.Clone(*current)
	}
	if all = edit(all); len(all) == 0 {
		l.observers.Store(nil)
	} else {
		l.observers.Store(&all)
	}
}

var processStart = time.Now()

// sinceStart reads the monotonic clock alone, which is quicker than time.Now.
func sinceStart() time.Duration { return time.Since(processStart) }

func (p *pass) startTimer() time.Duration {
	if !p.timed {
		return 0
	}
	p.storeElapsed, p.queued = 0, 0
	return sinceStart()
}

// announce tells the log and the observers of the decision.
func (p *pass) announce(started time.Duration) {
	p.logRefusals()
	observers := p.limiter.observers.Load()
	if observers == nil {
		return
	}
	e := &p.event
	e.Decision, e.Client = p.decision, p.client
	e.Method, e.Host, e.Path = p.request.Method, p.request.Host, p.path
	if e.Elapsed, e.StoreElapsed = 0, 0; p.timed {
		e.Elapsed, e.StoreElapsed = sinceStart()-started-p.queued, p.storeElapsed
	}
	e.Verdicts = e.Verdicts[:0]
	for i := range p.applied {
		a := &p.applied[i]
		e.Verdicts = append(e.Verdicts, Verdict{
			Rule: a.rule.Name, Key: p.asked.Checks[i].Key, Outcome: a.outcome, Shadow: a.rule.Shadow,
			Counted: len(a.limits.limits) > 0, NewBan: a.newBan, RetryAfter: a.wait,
		})
	}
	e.tell(*observers)
}

func (e *Event) tell(observers []*observer) {
	for _, o := range observers {
		o.see(e)
	}
}
