package weir

import (
	"cmp"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weirlimit/weir/internal/engine/gate"
	"github.com/weirlimit/weir/store"
	"github.com/weirlimit/weir/store/memory"
)

// Limiter decides which requests to admit. It is safe for concurrent use.
type Limiter struct {
	store       store.Store
	inMemory    *memory.Store // store, if that is what it is
	sharedStore bool
	policy      atomic.Pointer[policy]
	observers   atomic.Pointer[[]*observer] // nil if there are none
	passes      sync.Pool

	skip     func(*http.Request) bool
	onRefuse func(http.ResponseWriter, *http.Request, Decision)
	logger   *slog.Logger

	// mu orders the writers of policy and observers, and guards what follows.
	mu     sync.Mutex
	config Config
	routes map[string]*rule

	gates   gate.Set
	tickets atomic.Uint64

	waitsBehindBans waitCache
	addressLog      sampler // refusals that belong to no rule
	proxyHint       atomic.Bool
}

// New returns a limiter, which owns cfg.Store from then on. A fault in cfg is
// a [*ConfigError].
func New(cfg Config) (*Limiter, error) {
	l := &Limiter{
		store:    cfg.Store,
		skip:     cfg.Skip,
		onRefuse: cfg.OnRefuse,
		logger:   cmp.Or(cfg.Logger, slog.Default()),
		routes:   map[string]*rule{},
	}
	l.passes.New = func() any { return &pass{limiter: l} }
	if err := l.Reload(cfg); err != nil {
		return nil, err
	}
	if l.store == nil {
		inMemory, err := memory.New(memory.Options{MaxBytes: cfg.MaxMemory, Logger: l.logger})
		if err != nil {
			return nil, err
		}
		l.store = inMemory
	}
	l.inMemory, _ = l.store.(*memory.Store)
	l.sharedStore = l.store.Stats().Shared
	if cfg.OnEvent != nil {
		l.Observe(func(event *Event) { cfg.OnEvent(event.Clone()) })
	}
	return l, nil
}

// Close closes the store.
func (l *Limiter) Close() error { return l.store.Close() }

// Store returns where the limiter counts, for its health and its list of bans.
func (l *Limiter) Store() store.Store { return l.store }

// SetRules replaces Config.Rules atomically. Counters and bans survive, and
// the rules of Limit and Route stay. After an error nothing has changed.
func (l *Limiter) SetRules(rules []Rule) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	cfg := l.config
	cfg.Rules = rules
	return l.apply(cfg)
}

// Reload is SetRules that also replaces the lists and the client, header, CORS
// and failure settings.
func (l *Limiter) Reload(cfg Config) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.apply(cfg)
}

func (l *Limiter) apply(cfg Config) error {
	next, err := compilePolicy(cfg)
	if err != nil {
		return err
	}
	for i, r := range next.rules {
		if route := l.routes[r.Name]; route != nil && !route.sameAs(r) {
			return &ConfigError{itemPath("rules", i) + ".name", r.Name, nameTaken}
		}
	}
	maps.Copy(next.named, l.routes)
	cfg.Allow, cfg.Deny = slices.Clone(cfg.Allow), slices.Clone(cfg.Deny)
	cfg.TrustedProxies, cfg.CORSOrigins = slices.Clone(cfg.TrustedProxies), slices.Clone(cfg.CORSOrigins)
	l.config = cfg
	l.policy.Store(next)
	return nil
}

const nameTaken = "this name is already in use with other settings; give one of the two rules another name"

// register adds the rule of a route, or returns its twin.
func (l *Limiter) register(spec Rule) (*rule, error) {
	r, fault := compileRule(spec, true)
	if fault != nil {
		return nil, fault
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	next := *l.policy.Load()
	if twin := next.named[r.Name]; twin != nil && !twin.sameAs(r) {
		return nil, &ConfigError{"name", r.Name, nameTaken}
	}
	l.routes[r.Name] = r
	next.named = maps.Clone(next.named)
	next.named[r.Name] = r
	l.policy.Store(&next)
	return r, nil
}

// Rules returns the rules in force with their defaults filled in: those of the
// configuration in order, then those of Limit and Route by name.
func (l *Limiter) Rules() []Rule {
	l.mu.Lock()
	defer l.mu.Unlock()
	var configured, routes []Rule
	unlisted := maps.Clone(l.routes)
	for _, r := range l.policy.Load().rules {
		configured = append(configured, r.clone())
		delete(unlisted, r.Name)
	}
	for _, r := range unlisted {
		routes = append(routes, r.clone())
	}
	slices.SortFunc(routes, func(a, b Rule) int { return strings.Compare(a.Name, b.Name) })
	return append(configured, routes...)
}
