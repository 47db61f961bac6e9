package memory

import (
	"github.com/weirlimit/weir/internal/inmemory"
	"github.com/weirlimit/weir/store"
)

// Weir's own packages reach past the public API through package inmemory.
func init() {
	inmemory.TakerOf = func(s store.Store) inmemory.Taker {
		if s, ok := s.(*Store); ok && !s.byName {
			return taker{s}
		}
		return nil
	}
	inmemory.StartFollowing = func(s store.Store) inmemory.Follower {
		s.(*Store).byName = true
		return follower{s.(*Store)}
	}
	inmemory.StartSaving = func(s store.Store) inmemory.Saver { return startSaving(s.(*Store)) }
}
