package memory_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weirlimit/weir/store"
	"github.com/weirlimit/weir/store/memory"
)

func TestLiftIfLeavesOverlappingBans(t *testing.T) {
	s, err := memory.New(memory.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	narrow, wide, end := netip.MustParsePrefix("192.0.2.1/32"), netip.MustParsePrefix("192.0.2.0/24"), time.Now().Add(time.Hour)
	s.Restore([]store.Ban{
		{Network: narrow, Until: end}, {Network: wide, Until: end},
		{Rule: "api", Offence: 1, Key: "192.0.2.1", Network: narrow, Until: end, Forget: end},
	})
	lifted := s.LiftIf(func(ban store.Ban) bool { return ban.Network == narrow })
	if left := slices.Collect(s.Snapshot()); len(lifted) != 2 || len(left) != 1 || left[0].Network != wide {
		t.Errorf("lifted %v and left %v", lifted, left)
	}
}
