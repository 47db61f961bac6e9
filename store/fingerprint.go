package store

import (
	"hash/maphash"
	"math/bits"
	"net/netip"
)

// Fingerprint is a fast 128-bit digest of a [Key]. It is seeded anew in each
// process, so clients cannot make keys collide, and it must not be stored.
// Its methods compute a key's fingerprint without building the key.
type Fingerprint struct{ High, Low uint64 }

var (
	textSeeds    = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	networkSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
)

// RuleFingerprint returns the fingerprint of a key after Start.
func RuleFingerprint(rule string) Fingerprint { return Fingerprint{}.WithText(rule) }

// WithText returns the fingerprint after AddText.
func (f Fingerprint) WithText(text string) Fingerprint {
	return f.with(maphash.String(textSeeds[0], text), maphash.String(textSeeds[1], text))
}

// WithNetwork returns the fingerprint after AddNetwork.
func (f Fingerprint) WithNetwork(network netip.Prefix) Fingerprint {
	addr := network.Addr().As16()
	return f.with(maphash.Bytes(networkSeeds[0], addr[:]), maphash.Bytes(networkSeeds[1], addr[:])+uint64(network.Bits()))
}

// with scrambles what came before, so that the order of the parts matters.
func (f Fingerprint) with(high, low uint64) Fingerprint {
	const odd = 0x9e3779b97f4a7c15
	return Fingerprint{bits.RotateLeft64(f.High*odd, 29) + high, bits.RotateLeft64(f.Low*odd, 29) + low}
}
