package replay

import (
	"context"
	"net/netip"
	"slices"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/replay/accesslog"
	"github.com/weirlimit/weir/store"
)

type worldKind int

const (
	asWritten   worldKind = iota // shadow rules refuse nobody
	allEnforced                  // as if no rule were a shadow
	worldKinds
)

// world is one run of the log through the engine. Only asWritten feeds the
// rules' tallies.
type world struct {
	kind     worldKind
	store    store.Store
	tallies  map[string]*tally
	timeline *timeline
	flights  flights

	totals  Totals
	denied  int
	refused map[netip.Prefix]bool // has every client

	// The request in hand.
	entry     *accesslog.Entry
	preflight bool
	failed    []string // the count.status rules that it is a failure for
}

// caller is who made a request, as the report shows it.
type caller struct {
	network     netip.Prefix
	agent, path string
}

func newWorld(kind worldKind, s store.Store, tallies map[string]*tally, line *timeline) *world {
	w := &world{kind: kind, store: s, tallies: tallies, timeline: line, refused: map[netip.Prefix]bool{}}
	w.flights = flights{world: w, gates: map[uint64]*gate{}}
	return w
}

func (w *world) decide(ctx context.Context, lim *weir.Limiter, e *accesslog.Entry, req *weir.Request) error {
	w.entry, w.preflight, w.failed = e, isPreflight(req), w.failed[:0]
	decision, err := lim.Decide(ctx, *req)
	if err != nil || !decision.Allowed || len(w.failed) == 0 {
		return err
	}
	// Which rules count this failure is known already, so they are named.
	failure := *req
	failure.Rules = w.failed
	return lim.Report(ctx, failure, int(e.Status))
}

// see hears the engine's decision on the request in hand.
func (w *world) see(event *weir.Event) {
	e, who := w.entry, caller{event.Client, w.entry.Agent, event.Path}
	if !event.Decision.Allowed {
		w.refuse(who.network, e.Time)
	} else if _, seen := w.refused[who.network]; !seen {
		w.refused[who.network] = false
	}
	if event.Decision.Outcome == weir.Denied {
		w.denied++
	}
	var claims, shadowClaims []claim
	for i := range event.Verdicts {
		verdict := &event.Verdicts[i]
		t, key := w.tallies[verdict.Rule], verdict.Key.Fingerprint().High
		failure := verdict.Counted && slices.Contains(t.rule.Count.Status, int(e.Status))
		if verdict.NewBan && !verdict.Shadow {
			w.totals.Bans++
		}
		if verdict.Outcome == weir.Admitted && event.Decision.Allowed {
			if failure {
				w.failed = append(w.failed, verdict.Rule)
			}
			if limited := t.rule.Concurrency.Max > 0; limited && verdict.Shadow {
				shadowClaims = append(shadowClaims, claim{t, key, true})
			} else if limited {
				claims = append(claims, claim{t, key, false})
			}
		}
		if w.kind == asWritten {
			t.add(verdict, who, hit{key, e.Time, w.preflight, failure || len(t.rule.Count.Status) == 0})
		}
	}
	if claims = append(claims, shadowClaims...); len(claims) > 0 {
		w.flights.add(e, who, claims)
	}
}

func (w *world) refuse(client netip.Prefix, at int64) {
	w.totals.Refused++
	w.timeline.addRefusal(w.kind, at)
	if !w.refused[client] {
		w.refused[client] = true
		w.totals.ClientsRefused++
	}
}
