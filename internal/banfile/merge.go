package banfile

import (
	"hash/maphash"
	"iter"

	"github.com/weirlimit/weir/store"
)

var seed = maphash.MakeSeed()

// ledger sums up a set of bans in 16 bytes each: a digest of whom a ban is on
// leads to a digest of its terms, which is zero only if there is no such ban.
type ledger map[uint64]uint64

func ledgerOf(bans []store.Ban) ledger {
	l := make(ledger, len(bans))
	for _, ban := range bans {
		l[subject(ban)] = terms(ban)
	}
	return l
}

// noting yields bans, and enters each in l.
func (l ledger) noting(bans iter.Seq[store.Ban]) iter.Seq[store.Ban] {
	return func(yield func(store.Ban) bool) {
		for ban := range bans {
			if l[subject(ban)] = terms(ban); !yield(ban) {
				return
			}
		}
	}
}

// holdsExactly compares sums, so that it needs no second ledger.
func (l ledger) holdsExactly(bans iter.Seq[store.Ban]) bool {
	var difference uint64
	for ban := range bans {
		difference += subject(ban) * terms(ban)
	}
	for subject, terms := range l {
		difference -= subject * terms
	}
	return difference == 0
}

func subject(ban store.Ban) uint64 {
	if ban.Manual() {
		return maphash.Comparable(seed, ban.Target())
	}
	return maphash.Comparable(seed, [2]string{ban.Rule, ban.Key})
}

func terms(ban store.Ban) uint64 {
	return maphash.Comparable(seed, [3]int64{ban.Until.UnixMicro(), ban.Forget.UnixMicro(), int64(ban.Offence)}) | 1
}

// adopt applies to the store what others have changed in the file since this
// process last saw it. Where both changed a ban, the one that ends later holds.
func (s *Store) adopt(inFile []store.Ban) {
	theirs := ledgerOf(inFile)
	s.LiftIf(func(mine store.Ban) bool {
		id := subject(mine)
		return terms(mine) == s.saved[id] && theirs[id] != s.saved[id]
	})
	var changed []store.Ban
	for _, ban := range inFile {
		if terms(ban) != s.saved[subject(ban)] {
			changed = append(changed, ban)
		}
	}
	s.Restore(changed)
	s.saved = theirs
}
