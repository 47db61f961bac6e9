// Package inmemory is what the memory store offers to weir's own packages, and
// keeps out of its public API. Package memory fills in the functions.
package inmemory

import (
	"time"

	"github.com/weirlimit/weir/store"
)

// TakerOf returns nil unless s is a memory store that knows keys by their fingerprints.
var TakerOf = func(store.Store) Taker { return nil }

// Taker is a memory store's quick way to decide.
type Taker interface {
	store.KeyBanner

	// Take is Decide, in half the time, for the commonest query: one Charge check
	// of one limit. If bans is set and the answer has to do with a ban, Take changes
	// nothing and reports false, and the caller must use Decide.
	Take(key store.Fingerprint, limit *store.Limit, cost int64, bans bool) (taken Taken, ok bool)
}

// Taken is the answer of Take.
type Taken struct {
	Remaining int64
	Wait      time.Duration // zero if the cost was charged
	Now       int64         // as in [store.Query]
}

// PutBan gives a key of the memory store s an earned ban that was decided
// elsewhere, unless it has one that ends later.
var PutBan func(s store.Store, key *store.Key, ban store.Ban)
