// Package traffic tallies a limiter's decisions for the dashboard and metrics.
//
// It runs on every decision, so it trades detail for speed where it must:
// counts by outcome and by rule are exact, while the tables of clients and
// paths are bounded, and are fed from a sample once the load is heavy.
package traffic

import (
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/namehash"
)

const (
	// MaxWindow is how far back Recent can look.
	MaxWindow = 5 * time.Minute
	// period is the step in which rules' counts and the tables age.
	period = 5 * time.Second

	outcomes = int(weir.Unavailable) + 1
	// golden is 2^64 divided by the golden ratio. Its multiples spread evenly.
	golden = 0x9e3779b97f4a7c15
)

// Counts has a count for each [weir.Outcome].
type Counts [outcomes]uint64

func (c Counts) minus(earlier Counts) Counts {
	for i := range c {
		c[i] -= earlier[i]
	}
	return c
}

func (c Counts) plus(other Counts) Counts {
	for i := range c {
		c[i] += other[i]
	}
	return c
}

type liveCounts [outcomes]atomic.Uint64

func (l *liveCounts) load() (c Counts) {
	for i := range l {
		c[i] = l[i].Load()
	}
	return c
}

// stripe is one of several sets of counters, so that cores seldom share one.
type stripe struct {
	decisions     liveCounts
	degraded      atomic.Uint64
	decide, store liveHistogram
	_             [64]byte
}

// Recorder observes a limiter. It is safe for concurrent use.
type Recorder struct {
	// Every decision reads these, and they seldom change.
	stripes     []stripe
	stripeShift int
	salt        atomic.Uint64 // odd; redrawn each second, so no two cores collide for long
	rules       atomic.Pointer[ruleIndex]
	thinning    [classes]atomic.Uint32 // the tables see one decision in 2^thinning
	_           [64]byte

	indexing sync.Mutex // orders the writers of rules
	tables   tables
	history  history

	limiter *weir.Limiter
	stop    func()
}

// Record starts to observe limiter, until Close.
func Record(limiter *weir.Limiter) *Recorder {
	stripeBits := min(max(bits.Len(uint(4*runtime.GOMAXPROCS(0)-1)), 5), 8)
	r := &Recorder{stripes: make([]stripe, 1<<stripeBits), stripeShift: 64 - stripeBits, limiter: limiter}
	r.salt.Store(golden)
	r.rules.Store(newRuleIndex(nil))
	stopObserving := limiter.Observe(r.see)
	stop, stopped := make(chan struct{}), make(chan struct{})
	r.stop = sync.OnceFunc(func() {
		stopObserving()
		close(stop)
		<-stopped
	})
	go func() {
		defer close(stopped)
		r.tickUntil(stop)
	}()
	return r
}

// Close stops the recording. What was recorded can still be read.
func (r *Recorder) Close() { r.stop() }

func (r *Recorder) see(e *weir.Event) {
	// Events live in a sync.Pool, so an event's address stands for a core.
	salt := r.salt.Load()
	lane := uint64(uintptr(unsafe.Pointer(e))) * salt >> (r.stripeShift & 63)
	s := &r.stripes[lane]
	n := s.decisions[e.Decision.Outcome].Add(1)

	kind := admitted
	index := r.rules.Load()
	for i := range e.Verdicts {
		v := &e.Verdicts[i]
		rule := index.quick[namehash.Slot(v.Rule)]
		if rule == nil || rule.id != (RuleID{v.Rule, v.Shadow}) {
			rule = r.findRule(RuleID{v.Rule, v.Shadow})
		}
		cell := &rule.cells[lane]
		cell.verdicts[v.Outcome].Add(1)
		if v.Outcome != weir.Admitted {
			kind = shadowed
			if v.NewBan {
				cell.bans.Add(1)
			}
		}
	}
	if !e.Decision.Allowed {
		kind = refusalClasses[e.Decision.Outcome]
	}
	if e.Decision.Degraded {
		s.degraded.Add(1)
	}
	if e.Elapsed > 0 {
		s.decide.add(e.Elapsed)
		if e.StoreElapsed > 0 {
			s.store.add(e.StoreElapsed)
		}
	}
	// Unlike every nth decision, this cannot fall into step with clients that take turns.
	if thinning := r.thinning[kind].Load(); bits.LeadingZeros64(n*golden+salt) >= int(thinning) {
		r.sample(e, kind, thinning)
	}
}

func (r *Recorder) tickUntil(stop <-chan struct{}) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for second := 1; ; second++ {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		r.salt.Store(rand.Uint64() | 1)
		r.retune()
		r.closeSecond()
		if second%int(period/time.Second) == 0 {
			r.closePeriod()
		}
		if second%int(MaxWindow/time.Second) == 0 {
			r.dropRemovedRules()
		}
	}
}

// Totals is what has happened since the recording began.
type Totals struct {
	Decisions Counts
	// Degraded counts the decisions made while the shared store was out of reach.
	Degraded      uint64
	Decide, Store Histogram
}

// Totals sums the stripes.
func (r *Recorder) Totals() (t Totals) {
	for i := range r.stripes {
		s := &r.stripes[i]
		t.Decisions = t.Decisions.plus(s.decisions.load())
		t.Degraded += s.degraded.Load()
		s.decide.addTo(&t.Decide)
		s.store.addTo(&t.Store)
	}
	return t
}
