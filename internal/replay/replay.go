// Package replay runs access logs through the engine, on the logs' own clock,
// and reports whom the rules would have refused.
package replay

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/replay/accesslog"
	"github.com/weirlimit/weir/store/memory"
)

// Run replays the logs under cfg. It counts in a memory store of its own,
// whatever store cfg names.
func Run(ctx context.Context, cfg weir.Config, logs accesslog.Input) (*Report, error) {
	r := &replayer{shapes: map[string]*shape{}}
	defer r.close()
	if err := r.prepare(cfg); err != nil {
		return nil, err
	}
	summary, err := accesslog.Merge(ctx, logs, r.reader.wanted, func(e *accesslog.Entry) error { return r.replay(ctx, e) })
	if err != nil {
		return nil, err
	}
	for _, w := range r.worlds {
		w.flights.finish()
	}
	return r.report(summary), nil
}

type replayer struct {
	config  weir.Config // with the rules' defaults filled in
	reader  *reader
	tallies []*tally // one for each rule
	// worlds has the rules as they are written and, if any is a shadow, as
	// they would be with all enforced.
	worlds   []*world
	timeline timeline
	now      atomic.Int64 // the stores' sweepers read it too

	shapes    map[string]*shape // by Entry.Knows
	allShapes []*shape
	// shown has, for each wanted field, whether some line has given it.
	shown []bool

	judged      int
	first, last int64
}

// shape is the lines that know the same fields. Their limiters have only the
// rules that those fields serve, so that no other rule affects anything.
type shape struct {
	knows    []bool
	limiters []*weir.Limiter // one for each world
	requests int
}

// unbounded keeps the store from evicting, which it does at random.
const unbounded = 1 << 40

func (r *replayer) prepare(cfg weir.Config) error {
	r.config = weir.Config{
		Rules: cfg.Rules, Allow: cfg.Allow, Deny: cfg.Deny, IPv6Prefix: cfg.IPv6Prefix,
		Logger: slog.New(slog.DiscardHandler),
	}
	lim, err := weir.New(r.config)
	if err != nil {
		return err
	}
	defer lim.Close()
	r.config.Rules = lim.Rules()

	if r.reader, err = newReader(cfg.TrustedProxies, cmp.Or(cfg.ClientHeader, forwardedFor)); err != nil {
		return err
	}
	byName := map[string]*tally{}
	for _, rule := range r.config.Rules {
		t := newTally(rule, r.reader.want(needsOf(rule)...))
		r.tallies, byName[rule.Name] = append(r.tallies, t), t
	}
	r.shown = make([]bool, len(r.reader.wanted))

	kinds := []worldKind{asWritten}
	if slices.ContainsFunc(r.config.Rules, func(rule weir.Rule) bool { return rule.Shadow }) {
		kinds = append(kinds, allEnforced)
	}
	clock := func() time.Time { return time.UnixMicro(r.now.Load()) }
	for _, kind := range kinds {
		store, err := memory.New(memory.Options{MaxBytes: unbounded, Clock: clock})
		if err != nil {
			return err
		}
		r.worlds = append(r.worlds, newWorld(kind, store, byName, &r.timeline))
	}
	return nil
}

func (r *replayer) close() {
	for _, w := range r.worlds {
		w.store.Close()
	}
}

func (r *replayer) replay(ctx context.Context, e *accesslog.Entry) error {
	s, err := r.shapeOf(e.Knows)
	if err != nil {
		return err
	}
	if r.judged == 0 {
		r.first = e.Time
	}
	r.judged, r.last = r.judged+1, e.Time
	s.requests++
	r.now.Store(e.Time)
	r.timeline.addRequest(e.Time)

	request := r.reader.request(e)
	for i, w := range r.worlds {
		if err := w.decide(ctx, s.limiters[i], e, request); err != nil {
			return err
		}
	}
	return nil
}

func (r *replayer) shapeOf(knows string) (*shape, error) {
	if s := r.shapes[knows]; s != nil {
		return s, nil
	}
	s := &shape{knows: make([]bool, len(knows))}
	for i, state := range []byte(knows) {
		if state == accesslog.Known && !r.shown[i] {
			r.shown[i] = true
			clear(r.shapes) // the log does not hide this field, so Unsent now means Known
		}
		s.knows[i] = state == accesslog.Known || state == accesslog.Unsent && r.shown[i]
	}
	for _, w := range r.worlds {
		cfg := r.config
		cfg.Store, cfg.Rules = w.store, nil
		for _, t := range r.tallies {
			if rule := t.rule; !rule.Direct && len(s.lacks(t)) == 0 {
				rule.Shadow = rule.Shadow && w.kind == asWritten
				cfg.Rules = append(cfg.Rules, rule)
			}
		}
		lim, err := weir.New(cfg)
		if err != nil {
			return nil, err
		}
		lim.Observe(w.see)
		s.limiters = append(s.limiters, lim)
	}
	r.shapes[knows], r.allShapes = s, append(r.allShapes, s)
	return s, nil
}

// lacks returns the wanted fields that t's rule needs and s does not know.
func (s *shape) lacks(t *tally) []int {
	return slices.DeleteFunc(slices.Clone(t.needs), func(field int) bool { return s.knows[field] })
}

// isPreflight says what the engine does, which counts preflights apart.
func isPreflight(req *weir.Request) bool {
	return req.Method == http.MethodOptions && req.Header.Get(origin) != "" && req.Header.Get(requestMethod) != ""
}
