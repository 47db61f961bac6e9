package engine

import (
	"context"
	"sync"
	"time"

	"github.com/weirlimit/weir/store"
)

// askBehindBanEvery keeps a flood from a banned client away from a shared store.
const askBehindBanEvery = 5 * time.Second

// waitCache remembers how long the rules would refuse the last request of a few
// manually banned networks.
type waitCache [256]struct {
	mu             sync.Mutex
	keys           uint64 // a digest of the request's keys
	askedAt, until time.Time
}

// waitUnderManualBan returns a Retry-After that is true also when an earned ban
// or a limit outlasts the manual ban. It changes nothing in the store.
func (e *Engine) waitUnderManualBan(ctx context.Context, v *Verdict) time.Duration {
	return max(e.store.ManualBan(v.Request.Addr), e.waitBehindBan(ctx, v), time.Microsecond)
}

func (e *Engine) waitBehindBan(ctx context.Context, v *Verdict) time.Duration {
	var keys uint64
	for i := range v.Rules {
		if r := &v.Rules[i]; !r.Rule.Shadow {
			keys += r.Key.Fingerprint().Low
		}
	}
	if keys == 0 {
		return 0
	}
	if !e.shared {
		return e.longestWait(ctx, v)
	}
	entry := &e.waitsBehindBans[store.Fingerprint{}.WithNetwork(v.Request.Client).Low%uint64(len(e.waitsBehindBans))]
	entry.mu.Lock()
	defer entry.mu.Unlock()
	if now := time.Now(); now.Sub(entry.askedAt) >= askBehindBanEvery {
		entry.keys, entry.askedAt, entry.until = keys, now, now.Add(e.longestWait(ctx, v))
	}
	if entry.keys != keys {
		return 0
	}
	return time.Until(entry.until)
}

// longestWait returns how long the rules that are no shadows would refuse the request.
func (e *Engine) longestWait(ctx context.Context, v *Verdict) (wait time.Duration) {
	if e.ask(e.detach(ctx), v, store.Look) != nil {
		return 0
	}
	for i := range v.Rules {
		if r := &v.Rules[i]; r.refuses() {
			wait = max(wait, r.Wait)
		}
	}
	return wait
}
