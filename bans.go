package weir

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/store"
)

// Ban refuses every request from an address or a CIDR for d, even if it is on
// the allow list.
func (l *Limiter) Ban(ctx context.Context, address string, d time.Duration) (store.Ban, error) {
	network, err := l.core.Policy().ParseClient(address)
	if err != nil {
		return store.Ban{}, err
	}
	if d < store.MinWindow || d > store.MaxDuration {
		return store.Ban{}, policy.Invalid("a ban must last from 1ms to 10y; to shut an address out for good, list it under deny")
	}
	ban, err := l.Store().Ban(ctx, network, d)
	if err == nil {
		l.logger.WarnContext(ctx, "banned", "client", netset.Format(network), "for", d, "manual", true)
	}
	return ban, err
}

// Unban frees an address or a CIDR. It lifts every ban, manual or earned, whose
// network overlaps it, with the counters and records behind them, and returns
// those bans. It also clears the client's counters under rules keyed by ip or
// network alone.
func (l *Limiter) Unban(ctx context.Context, address string) ([]store.Ban, error) {
	network, err := l.core.Policy().ParseClient(address)
	if err != nil {
		return nil, err
	}
	lifted, err := l.lift(ctx, store.Selector{Network: network})
	for _, check := range l.checksOfClient(network) {
		if err == nil {
			err = l.Store().Reset(ctx, check.Key)
		}
	}
	return lifted, err
}

// UnbanKey frees one key of a rule, and returns the bans that it lifted. The key
// is as Allow takes it, or as a listed ban shows it.
func (l *Limiter) UnbanKey(ctx context.Context, rule, key string) ([]store.Ban, error) {
	if rule == "" || key == "" {
		return nil, policy.Invalid("freeing a key takes the rule's name and the key")
	}
	lifted, err := l.lift(ctx, store.Selector{Rule: rule, Key: key})
	if err != nil {
		return lifted, err
	}
	p := l.core.Policy()
	r := p.Rule(rule)
	if r == nil {
		if len(lifted) == 0 {
			err = policy.Invalid("there is no rule named %.80q", rule)
		}
		return lifted, err
	}
	var reading policy.Reading
	if err := reading.SelectKey(p, r, key); err != nil {
		return lifted, err
	}
	for _, cover := range reading.Covers {
		more, err := l.lift(ctx, store.Selector{Rule: rule, Key: cover.Key.String()})
		if lifted = append(lifted, more...); err == nil {
			err = l.Store().Reset(ctx, cover.Key)
		}
		if err != nil {
			return lifted, err
		}
	}
	return lifted, nil
}

func (l *Limiter) lift(ctx context.Context, sel store.Selector) ([]store.Ban, error) {
	lifted, err := l.Store().Lift(ctx, sel)
	for _, ban := range lifted {
		l.logger.InfoContext(ctx, "unbanned", "rule", ban.Rule, "key", ban.Key, "client", netset.Format(ban.Network), "manual", ban.Manual())
	}
	return lifted, err
}

// ClientStatus is where a client stands.
type ClientStatus struct {
	Network netip.Prefix
	// Allowed and Denied report which list, if either, decides for the address.
	Allowed, Denied bool
	// Bans are those in force whose network overlaps the client's.
	Bans []store.Ban
	// Counters are those of the rules keyed by ip or network alone, rules with a Plan aside.
	Counters []Counter
	// Now is the store's time, from which to measure what is left of the bans.
	Now time.Time
}

// Counter is a client's use of one rate.
type Counter struct {
	Rule      string
	Rate      Rate
	Shadow    bool
	Remaining int
	Reset     time.Duration // until Remaining next rises
}

// Status describes an address or a CIDR, and charges nothing.
func (l *Limiter) Status(ctx context.Context, address string) (ClientStatus, error) {
	network, err := l.core.Policy().ParseClient(address)
	if err != nil {
		return ClientStatus{}, err
	}
	status := ClientStatus{Network: network}
	given, _ := netset.Parse(address) // the lists see the full address
	status.Allowed, status.Denied = l.core.Policy().Listed(given.Addr())
	for cursor := ""; ; {
		page, err := l.Store().Bans(ctx, store.Selector{Network: network}, cursor, 1000)
		if err != nil {
			return ClientStatus{}, err
		}
		status.Bans, status.Now = append(status.Bans, page.Bans...), page.Now
		if cursor = page.Next; cursor == "" {
			break
		}
	}
	checks := slices.DeleteFunc(l.checksOfClient(network), func(check store.Check) bool { return len(check.Limits) == 0 })
	for batch := range slices.Chunk(checks, 64) {
		if err := l.Store().Decide(ctx, &store.Query{Checks: batch, Fallback: true}); err != nil {
			return ClientStatus{}, err
		}
	}
	for _, check := range checks {
		for i, limit := range check.Limits {
			usage := check.Usage[i]
			status.Counters = append(status.Counters, Counter{check.Key.Rule(), Rate{int(limit.Count), limit.Window}, check.Shadow, int(usage.Remaining), usage.Reset})
		}
	}
	return status, nil
}

// checksOfClient returns a harmless check for each rule keyed by ip or network
// alone, under which all of the given network has one key.
func (l *Limiter) checksOfClient(network netip.Prefix) []store.Check {
	p := l.core.Policy()
	var checks []store.Check
	for _, r := range p.Named() {
		client := p.Client(network.Addr())
		if r.KeyedByNetwork() {
			client = r.Prefix.Network(network.Addr())
		}
		if !r.KeyedByIP() && !r.KeyedByNetwork() || network.Bits() < client.Bits() {
			continue
		}
		check := store.Check{Cost: 1, Mode: store.Look, Shadow: r.Shadow}
		if r.Plan == nil {
			check.Limits, check.Usage = r.Limits.Store, make([]store.Usage, len(r.Limits.Store))
		}
		check.Key.Start(r.Name)
		check.Key.AddNetwork(client)
		checks = append(checks, check)
	}
	slices.SortFunc(checks, func(a, b store.Check) int { return strings.Compare(a.Key.Rule(), b.Key.Rule()) })
	return checks
}
