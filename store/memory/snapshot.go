package memory

import (
	"hash/maphash"
	"iter"

	"github.com/weirlimit/weir/store"
)

// Snapshot yields what must outlive a restart: the manual bans, the earned
// ones, and the records of offences not yet forgotten. It copies one shard at a
// time and holds up no decision. A ban that lasts throughout comes at least once.
func (s *Store) Snapshot() iter.Seq[store.Ban] {
	return func(yield func(store.Ban) bool) {
		s.snapshots.Add(1)
		defer s.snapshots.Add(-1)
		now := s.now()
		bans := s.manual.list(store.Selector{}, now)
		for i := range s.shards {
			bans = s.shards[i].appendRemembered(bans, now)
			for _, ban := range bans {
				if !yield(ban) {
					return
				}
			}
			bans = bans[:0]
		}
	}
}

func (sh *shard) appendRemembered(bans []store.Ban, now int64) []store.Ban {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for _, ban := range sh.bans {
		if now < ban.forget && !ban.shadow {
			bans = append(bans, ban.export())
		}
	}
	return bans
}

// BanVersion returns a number that rises whenever a ban is placed or lifted.
// Read it before Snapshot to learn later whether that snapshot is stale.
func (s *Store) BanVersion() uint64 { return s.banVersion.Load() }

// Restore adds the bans of a Snapshot, which may be another process's.
// Where a key already has a ban, the one that ends later holds.
func (s *Store) Restore(bans []store.Ban) {
	now := s.now()
	s.manual.change(now, func(until map[store.Target]int64) {
		for _, ban := range bans {
			if ban.Manual() {
				until[ban.Target()] = max(until[ban.Target()], ban.Until.UnixMicro())
			}
		}
	})
	s.claiming.Lock()
	defer s.claiming.Unlock()
	for _, ban := range bans {
		earned := earnedBan{
			rule: ban.Rule, key: ban.Key, network: ban.Network, offence: int32(ban.Offence),
			shadow: ban.Shadow, until: ban.Until.UnixMicro(), forget: ban.Forget.UnixMicro(),
		}
		if ban.Manual() || earned.forget <= now {
			continue
		}
		key := s.unclaimed(ban.Rule, []byte(ban.Key))
		sh := &s.shards[s.shardIndex(key)]
		sh.mu.Lock()
		s.putLaterBan(sh, key, earned, now)
		sh.mu.Unlock()
		s.restoredUntil.Store(max(s.restoredUntil.Load(), earned.forget))
	}
	s.banVersion.Add(1)
}

func (s *Store) putLaterBan(sh *shard, key fingerprint, ban earnedBan, now int64) {
	if held, found := sh.bans[key]; !found || held.until < ban.until {
		s.putBan(sh, key, ban, sh.observe(now))
	}
}

// unclaimed returns where a restored ban waits. A snapshot has only a digest
// of the key, from which its fingerprint cannot be had; the key's next request
// claims the ban.
func (s *Store) unclaimed(rule string, key []byte) fingerprint {
	half := func(seed maphash.Seed) uint64 { return maphash.String(seed, rule)*3 + maphash.Bytes(seed, key) }
	return fingerprint{half(s.seeds[0]) | 1, half(s.seeds[1])}
}

// claimRestored moves any restored bans of q's keys to those keys.
func (s *Store) claimRestored(q *store.Query, now int64) {
	for i := range q.Checks {
		check := &q.Checks[i]
		if len(check.Bans) == 0 {
			continue
		}
		var room [64]byte
		from := s.unclaimed(check.Key.Rule(), check.Key.AppendString(room[:0]))
		source := &s.shards[s.shardIndex(from)]
		source.mu.Lock()
		_, waiting := source.bans[from]
		source.mu.Unlock()
		if waiting {
			s.claim(from, fingerprintOf(check.Key.Fingerprint()), now)
		}
	}
}

func (s *Store) claim(from, to fingerprint, now int64) {
	s.claiming.Lock()
	defer s.claiming.Unlock()
	defer s.unlock(s.lock([]int{s.shardIndex(from), s.shardIndex(to)}))
	source := &s.shards[s.shardIndex(from)]
	if ban, waiting := source.bans[from]; waiting {
		// A snapshot may have passed the new place, so a later request clears the old.
		if s.snapshots.Load() == 0 {
			delete(source.bans, from)
		}
		s.putLaterBan(&s.shards[s.shardIndex(to)], to, ban, now)
	}
}
