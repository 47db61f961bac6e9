package store

import (
	"net/netip"
	"testing"
)

func TestNamedKeyStandsForItsKey(t *testing.T) {
	for _, add := range []func(*Key){
		func(k *Key) { k.AddText("secret") },
		func(k *Key) { k.AddNetwork(netip.MustParsePrefix("192.0.2.1/32")) },
		func(k *Key) { k.AddNetwork(netip.MustParsePrefix("2001:db8::/64")) },
	} {
		var key Key
		key.Start("api")
		add(&key)
		named, ok := NamedKey("api", key.String(), key.Fingerprint())
		if !ok || named.String() != key.String() || named.Fingerprint() != key.Fingerprint() {
			t.Errorf("%v became %v", key, named)
		}
	}
	if _, ok := NamedKey("api", "secret", Fingerprint{}); ok {
		t.Error("any text is a name")
	}
}
