package memory

import (
	"github.com/weirlimit/weir/internal/inmemory"
	"github.com/weirlimit/weir/store"
)

// Weir's own packages reach past the public API through package inmemory.
func init() {
	inmemory.TakerOf = func(s store.Store) inmemory.Taker {
		if s, ok := s.(*Store); ok && !s.saving {
			return taker{s}
		}
		return nil
	}
	inmemory.PutBan = func(s store.Store, key *store.Key, ban store.Ban) {
		s.(*Store).adoptBan(s.(*Store).idOf(key), ban)
	}
	inmemory.StartSaving = func(s store.Store) inmemory.Saver { return startSaving(s.(*Store)) }
}
