package weir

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

// waitBehindBan returns how long the rules would refuse a request that a manual
// ban refuses now, so that its Retry-After is true also when an earned ban or a
// limit outlasts the manual one. It changes nothing in the store.
func (p *pass) waitBehindBan() time.Duration {
	l := p.limiter
	var keys uint64
	for i := range p.asked.Checks {
		if check := &p.asked.Checks[i]; !check.Shadow {
			keys += check.Key.Fingerprint().Low
		}
	}
	if keys == 0 {
		return 0
	}
	if !l.sharedStore {
		return p.longestWait()
	}
	entry := &l.waitsBehindBans[store.Fingerprint{}.WithNetwork(p.client).Low%uint64(len(l.waitsBehindBans))]
	entry.mu.Lock()
	defer entry.mu.Unlock()
	if now := time.Now(); now.Sub(entry.askedAt) >= askBehindBanEvery {
		entry.keys, entry.askedAt, entry.until = keys, now, now.Add(p.longestWait())
	}
	if entry.keys != keys {
		return 0
	}
	return time.Until(entry.until)
}

// longestWait asks about the limits and the bans apart, since together they
// could start a ban.
func (p *pass) longestWait() (wait time.Duration) {
	var limits, bans []store.Check
	for _, check := range p.asked.Checks {
		if check.Shadow {
			continue
		}
		if len(check.Bans) > 0 {
			bans = append(bans, store.Check{Key: check.Key, Cost: 1, Mode: store.Peek, Bans: check.Bans, Forget: check.Forget})
		}
		check.Mode, check.Bans = store.Peek, nil
		limits = append(limits, check)
	}
	for _, checks := range [][]store.Check{limits, bans} {
		if len(checks) > 0 && p.limiter.store.Decide(context.WithoutCancel(p.ctx), &store.Query{Checks: checks, Fallback: true}) == nil {
			for _, check := range checks {
				wait = max(wait, check.Result.Wait)
			}
		}
	}
	return wait
}
