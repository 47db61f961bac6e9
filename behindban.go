package weir

import (
	"context"
	"slices"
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

// longestWait returns how long the rules that are no shadows would refuse the request.
func (p *pass) longestWait() time.Duration {
	enforced := slices.DeleteFunc(slices.Clone(p.asked.Checks), func(check store.Check) bool { return check.Shadow })
	return slices.Max(p.limiter.look(context.WithoutCancel(p.ctx), enforced))
}

// look returns how long each check would be refused, and changes nothing. It asks
// about the limits and the bans apart, since together they could start a ban.
func (l *Limiter) look(ctx context.Context, checks []store.Check) []time.Duration {
	limits, bans := slices.Clone(checks), slices.Clone(checks)
	for i := range checks {
		limits[i].Mode, limits[i].Bans = store.Peek, nil
		bans[i].Mode, bans[i].Limits, bans[i].Usage = store.Peek, nil, nil
	}
	waits := make([]time.Duration, len(checks))
	for _, part := range [][]store.Check{limits, bans} {
		needed := slices.ContainsFunc(part, func(check store.Check) bool { return needsStore(&check) })
		if needed && l.store.Decide(ctx, &store.Query{Checks: part, Fallback: true}) == nil {
			for i := range part {
				waits[i] = max(waits[i], part[i].Result.Wait)
			}
		}
	}
	return waits
}
