package memory

import (
	"github.com/weirlimit/weir/internal/inmemory"
	"github.com/weirlimit/weir/store"
)

// Take is [inmemory.Taker]'s.
func (s *Store) Take(key store.Fingerprint, limit *store.Limit, cost int64, bans bool) (inmemory.Taken, bool) {
	return taker{s}.Take(key, limit, cost, bans)
}
