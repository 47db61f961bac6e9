package memory

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/store"
)

// manualBans is read by every request and written by operators, so a change
// builds a new index and readers take no lock.
type manualBans struct {
	mu    sync.Mutex
	until map[netip.Prefix]int64
	index atomic.Pointer[netset.Map[int64]] // nil if there are no bans
}

// ManualBan implements [store.Store].
func (s *Store) ManualBan(addr netip.Addr) time.Duration {
	index := s.manual.index.Load()
	if index == nil {
		return 0
	}
	var left int64
	for until := range index.Holding(addr) {
		left = max(left, until-s.now())
	}
	return micros(left)
}

// change lets edit change when each network's ban ends, then drops ended bans.
func (m *manualBans) change(now int64, edit func(until map[netip.Prefix]int64)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.until == nil {
		m.until = map[netip.Prefix]int64{}
	}
	edit(m.until)
	index := new(netset.Map[int64])
	for network, until := range m.until {
		if until <= now {
			delete(m.until, network)
		} else {
			index.Put(network, until)
		}
	}
	if index.Len() == 0 {
		index = nil
	}
	m.index.Store(index)
}

// list returns the selected bans in force, ordered by network.
func (m *manualBans) list(sel store.Selector, now int64) []store.Ban {
	m.mu.Lock()
	defer m.mu.Unlock()
	var bans []store.Ban
	for network, until := range m.until {
		if ban := manualBan(network, until); now < until && sel.Selects(ban) {
			bans = append(bans, ban)
		}
	}
	slices.SortFunc(bans, func(a, b store.Ban) int { return a.Network.Compare(b.Network) })
	return bans
}

func manualBan(network netip.Prefix, until int64) store.Ban {
	end := time.UnixMicro(until)
	return store.Ban{Network: network, Until: end, Forget: end}
}
