package store

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"testing"
)

// Redis keys and the ban file hold these texts, so they must never change.
func TestKeyTextIsStable(t *testing.T) {
	digest := func(encoded string) string {
		sum := sha256.Sum256([]byte(encoded))
		return hex.EncodeToString(sum[:16])
	}
	for _, tt := range []struct{ network, text, want string }{
		{"203.0.113.7/32", "", "203.0.113.7"},
		{"2001:db8::/64", "", "2001:db8::/64"},
		{"", "", digest("login\x00")},
		{"", "203.0.113.7", digest("login\x00t\x0b203.0.113.7")},
		{"203.0.113.7/32", "/a", digest("login\x004\xcb\x00\x71\x07\x20t\x02/a")},
	} {
		var key Key
		key.Start("login")
		if tt.network != "" {
			key.AddNetwork(netip.MustParsePrefix(tt.network))
		}
		if tt.text != "" {
			key.AddText(tt.text)
		}
		if key.String() != tt.want {
			t.Errorf("%+v: got %s", tt, key)
		}
	}
}
