package weir_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/weirlimit/weir"
)

func behindProxy(t *testing.T) site {
	t.Helper()
	return newSite(t, weir.Config{
		TrustedProxies: list("private"),
		Rules:          []weir.Rule{{Name: "all", Limit: weir.Rates("2/h")}},
	}).from("10.0.0.1")
}

func TestSpellingsOfOneAddressShareACounter(t *testing.T) {
	for name, spellings := range map[string][3]string{
		"ports":           {"203.0.113.7:1001", "203.0.113.7:1002", "203.0.113.7:1003"},
		"forged prefix":   {"198.51.100.1, 203.0.113.7", "198.51.100.2, 203.0.113.7", "198.51.100.3, 203.0.113.7"},
		"mapped":          {"203.0.113.7", "::ffff:203.0.113.7", "[::FFFF:cb00:7107]:80"},
		"IPv6 neighbours": {"2001:db8::1", "[2001:DB8:0:0::2]:443", "2001:db8::ffff:1%eth0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := behindProxy(t)
			for i, status := range []int{200, 200, 429} {
				s.expect(status, "/", "X-Forwarded-For: "+spellings[i])
			}
			s.expect(200, "/", "X-Forwarded-For: 2001:db8:0:1::1")
		})
	}
}

func TestOnlyTheConfiguredHeaderOfATrustedPeerIsRead(t *testing.T) {
	for peer, header := range map[string]string{alice: "X-Forwarded-For", "10.0.0.1": "X-Real-IP"} {
		s := behindProxy(t).from(peer)
		for i, status := range []int{200, 200, 429} {
			s.expect(status, "/", fmt.Sprintf("%s: 192.0.2.%d", header, i))
		}
	}
}

func TestUnixPeerIsLoopback(t *testing.T) {
	s := newSite(t, weir.Config{TrustedProxies: list("loopback"), ClientHeader: "cf-connecting-ip"})
	r := s.request("/", "CF-Connecting-IP: "+bob)
	r.RemoteAddr = "@"
	equal(t, "client", s.ClientAddr(r), netip.MustParseAddr(bob))
}

func TestUntrustedProxyIsPointedOutOnce(t *testing.T) {
	logger, lines := captureLog()
	s := newSite(t, weir.Config{Logger: logger})
	s.expect(200, "/", "X-Forwarded-For: "+bob)
	equal(t, "hints about a public peer", lines.Len(), 0)
	s.from("10.0.0.1").expectTimes(3, 200, "/", "X-Forwarded-For: "+bob)
	equal(t, "hints", strings.Count(lines.String(), "client.trusted_proxies"), 1)
}

func TestListsGoByTheLongestPrefix(t *testing.T) {
	s := newSite(t, weir.Config{
		Allow: list("192.0.2.0/24", "198.51.100.5", "203.0.113.0/24", "2001:db8::1"),
		Deny:  list("192.0.2.9", "198.51.100.0/24", "::ffff:203.0.113.0/120"),
		Rules: []weir.Rule{{Name: "all", Limit: weir.Rates("1/h")}},
	})
	for peer, status := range map[string]int{"192.0.2.1": 200, "192.0.2.9": 403, "198.51.100.5": 200, "198.51.100.6": 403, "203.0.113.1": 403, "2001:db8::1": 200} {
		s.from(peer).expectTimes(2, status, "/")
		w := s.from(peer).expect(status, "/")
		wantHeader(t, w, "Retry-After")
		wantHeader(t, w, "RateLimit")
	}
	s.from("2001:db8::2").expect(200, "/")
	s.from("2001:db8::2").expect(429, "/")
}
