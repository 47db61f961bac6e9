package memory

import (
	"iter"

	"github.com/weirlimit/weir/store"
)

// Snapshot yields what must outlive a restart: the manual bans, the earned
// ones, and the records of offences not yet forgotten. It copies one shard at a
// time and holds up no decision. A ban that lasts throughout comes at least once.
func (s *Store) Snapshot() iter.Seq[store.Ban] {
	return func(yield func(store.Ban) bool) {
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
	for _, ban := range bans {
		earned := earnedBan{
			rule: ban.Rule, key: ban.Key, network: ban.Network, offence: int32(ban.Offence),
			shadow: ban.Shadow, until: ban.Until.UnixMicro(), forget: ban.Forget.UnixMicro(),
		}
		if ban.Manual() || earned.forget <= now {
			continue
		}
		key := lastingID(ban.Rule, []byte(ban.Key))
		sh := &s.shards[s.shardIndex(key)]
		sh.mu.Lock()
		s.putLaterBan(sh, key, earned, now)
		sh.mu.Unlock()
	}
	s.banVersion.Add(1)
}

func (s *Store) putLaterBan(sh *shard, key fingerprint, ban earnedBan, now int64) {
	if held, found := sh.bans[key]; !found || held.until < ban.until {
		s.putBan(sh, key, ban, sh.observe(now))
	}
}

// StartSaving makes the store know keys in a way that lasts. Call it before any other method.
func (s *Store) StartSaving() { s.saving = true }
