package traffic

import (
	"slices"
	"sync"
	"time"
)

// history holds the seconds and the periods that have ended, oldest first.
type history struct {
	mu      sync.Mutex
	seconds []Counts
	counted Counts // by the end of the last second
	periods []endedPeriod
}

// endedPeriod is a period's tables, and the running totals at its end.
type endedPeriod struct {
	tables tableCopy
	totals Totals
	rules  map[*liveRule]Counts
}

func (r *Recorder) closeSecond() {
	h := &r.history
	h.mu.Lock()
	defer h.mu.Unlock()
	counted := r.Totals().Decisions
	h.seconds = last(append(h.seconds, counted.minus(h.counted)), int(MaxWindow/time.Second))
	h.counted = counted
}

func (r *Recorder) closePeriod() {
	h := &r.history
	h.mu.Lock()
	defer h.mu.Unlock()
	ended := endedPeriod{r.tables.copy(true), r.Totals(), map[*liveRule]Counts{}}
	for _, rule := range r.rules.Load().all {
		ended.rules[rule] = rule.load().Verdicts
	}
	h.periods = slices.Clone(last(append(h.periods, ended), int(MaxWindow/period)))
}

func last[T any](all []T, n int) []T { return all[max(len(all)-n, 0):] }

// Recent is what happened in a window that ends now. Except for Seconds, it
// ages in steps of five seconds, and so covers up to that much less.
type Recent struct {
	// Seconds has the whole seconds of the window, oldest first. It is
	// shorter while the recording is younger than the window.
	Seconds       []Counts
	Decisions     Counts
	Rules         map[RuleID]Counts
	Decide, Store Histogram

	Clients map[Client]Tally
	Paths   map[Path]Tally
	// Estimated reports that Clients and Paths were sampled, or overflowed.
	Estimated bool
}

// Tally is the requests of one client or path.
type Tally struct {
	Requests, Refused uint64
	// Banned are those of Refused that met a ban or the deny list.
	Banned uint64
	// Shadowed were admitted, though a shadow rule would have refused them.
	Shadowed uint64
}

// Recent describes a window of up to MaxWindow.
func (r *Recorder) Recent(window time.Duration) Recent {
	h := &r.history
	h.mu.Lock()
	seconds := slices.Clone(last(h.seconds, int(window/time.Second)))
	periods, current := h.periods, r.tables.copy(false)
	h.mu.Unlock()

	var before endedPeriod
	if n := max(int(window/period), 1); len(periods) >= n {
		before, periods = periods[len(periods)-n], last(periods, n-1)
	}
	totals := r.Totals()
	recent := Recent{
		Seconds: seconds, Decisions: totals.Decisions.minus(before.totals.Decisions),
		Decide: totals.Decide.minus(before.totals.Decide), Store: totals.Store.minus(before.totals.Store),
		Rules: map[RuleID]Counts{}, Clients: map[Client]Tally{}, Paths: map[Path]Tally{},
	}
	for id, rule := range r.rules.Load().all {
		recent.Rules[id] = rule.load().Verdicts.minus(before.rules[rule])
	}
	recent.include(&current)
	for i := range periods {
		recent.include(&periods[i].tables)
	}
	return recent
}

func (r *Recent) include(tables *tableCopy) {
	r.Estimated = r.Estimated || tables.estimated
	for kind := range classes {
		addEntries(r.Clients, kind, tables.clients[kind])
		addEntries(r.Paths, kind, tables.paths[kind])
	}
}

func addEntries[K comparable](tallies map[K]Tally, kind class, entries []entry[K]) {
	for _, e := range entries {
		tally := tallies[e.key]
		tally.Requests += e.count
		switch kind {
		case refused:
			tally.Refused += e.count
		case banned:
			tally.Refused += e.count
			tally.Banned += e.count
		case shadowed:
			tally.Shadowed += e.count
		}
		tallies[e.key] = tally
	}
}
