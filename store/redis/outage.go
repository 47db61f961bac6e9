package redis

import (
	"context"
	"slices"
	"time"

	"github.com/weirlimit/weir/internal/inmemory"
	"github.com/weirlimit/weir/store"
)

func (s *Store) decideInOutage(q *store.Query, keys []*known) error {
	s.link.missed.Add(1)
	if !q.Fallback {
		return store.ErrUnavailable
	}
	err := s.decideFromMemory(q, keys)
	q.Degraded = true
	return err
}

// decideFromMemory asks the fallback store, but lets every refusal stand that
// follows from what Redis last said.
func (s *Store) decideFromMemory(q *store.Query, keys []*known) error {
	now := s.now()
	var room [4]finding
	held, refused := room[:0], false
	for i, k := range keys {
		var f finding
		if check := &q.Checks[i]; k != nil && check.Mode != store.Adjust {
			f = k.judge(check, now+k.skew, nil)
			refused = refused || f.refuses() && !check.Shadow
		}
		held = append(held, f)
	}
	if slices.ContainsFunc(held, func(f finding) bool { return f.startsBan }) {
		s.startingBan.Lock()
		defer s.startingBan.Unlock()
	}
	if err := s.askFallback(q, func(i int) bool { return refused || held[i].refuses() }); err != nil {
		return err
	}
	for i, f := range held {
		check := &q.Checks[i]
		if f.refuses() {
			s.uphold(check, keys[i], now)
		}
		if check.Result.NewBan && !check.Shadow {
			s.noteOutageBan(now + check.Result.Wait.Microseconds())
		}
	}
	return nil
}

// askFallback decides q in memory, without charging the spared checks.
func (s *Store) askFallback(q *store.Query, spared func(i int) bool) error {
	for i := range q.Checks {
		if check := &q.Checks[i]; check.Mode == store.Charge && spared(i) {
			check.Mode = store.Peek
			defer func() { check.Mode = store.Charge }()
		} else if cost := check.Cost; check.Mode == store.Adjust && spared(i) {
			check.Cost = 0
			defer func() { check.Cost = cost }()
		}
	}
	return s.fallback.Decide(context.Background(), q)
}

// uphold merges the refusal that k holds into the fallback's answer.
func (s *Store) uphold(check *store.Check, k *known, now int64) {
	local, f := check.Result, k.judge(check, now+k.skew, check.Usage)
	if local.Verdict == store.Admitted {
		local.Wait = 0 // that was a delay
	}
	if local.Verdict > f.Verdict {
		check.Result.Wait = max(local.Wait, f.Wait)
		return
	}
	check.Result = f.Result
	check.Result.Wait = max(local.Wait, f.Wait)
	if !f.startsBan {
		return
	}
	offences := int(k.banFor(check, now+k.skew).offence)
	length := max(check.Result.Wait, check.Bans[min(offences, len(check.Bans)-1)])
	until := time.UnixMicro(now).Add(length)
	inmemory.PutBan(s.fallback, &check.Key, store.Ban{
		Rule: k.rule, Key: k.key, Network: check.Client, Offence: offences + 1, Shadow: check.Shadow,
		Until: until, Forget: until.Add(check.Forget),
	})
	check.Result = store.Result{Verdict: store.Banned, NewBan: true, Offence: int32(offences + 1), Wait: length}
}

func (s *Store) noteOutageBan(until int64) {
	until += askAfter // the fallback read its clock a little later
	for noted := s.outageBansUntil.Load(); noted < until; noted = s.outageBansUntil.Load() {
		s.outageBansUntil.CompareAndSwap(noted, until)
	}
}

// bannedInOutage reports whether a ban that Redis never saw refuses q.
func (s *Store) bannedInOutage(q *store.Query) bool {
	var bansOnly store.Query
	for i := range q.Checks {
		if check := &q.Checks[i]; len(check.Bans) > 0 && !check.Shadow && check.Mode != store.Adjust {
			bansOnly.Checks = append(bansOnly.Checks, store.Check{Key: check.Key, Bans: check.Bans, Mode: store.Look, Cost: 1})
		}
	}
	isBanned := func(check store.Check) bool { return check.Result.Verdict == store.Banned }
	return s.fallback.Decide(context.Background(), &bansOnly) == nil && slices.ContainsFunc(bansOnly.Checks, isBanned)
}
