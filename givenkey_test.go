package weir_test

import (
	"testing"

	"github.com/weirlimit/weir"
)

func TestKeyThatOnlyStartsWithAnAddressIsText(t *testing.T) {
	lim := newLimiter(t, weir.Config{Allow: list(bob), Rules: []weir.Rule{{Name: "login", Direct: true, Limit: weir.Rates("1/h")}}})
	for _, key := range list(alice, alice+":ann", alice+":ben", alice+":/login", alice+":1:2", alice+":123456", bob+":ann", "[2001:db8::1]:ann", "[2001:db8::1]:ben") {
		equal(t, key+" first", must(lim.Allow(t.Context(), "login", key)).Allowed, true)
		equal(t, key+" again", must(lim.Allow(t.Context(), "login", key)).Allowed, false)
	}
	equal(t, "with a port", must(lim.Allow(t.Context(), "login", alice+":4711")).Allowed, false)
}
