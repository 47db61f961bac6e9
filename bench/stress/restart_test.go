//go:build stress && linux

package stress

import (
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirlimit/weir/internal/testenv"
)

const millionRules = "{name: daily, match: /, limit: 10/d}, {name: login, match: /login, limit: 1/h, ban: 1h}"

func startWithAMillionCounters(t *testing.T) *service {
	s := start(t, 256, millionRules)
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() { s.askForClients(i*250_000, (i+1)*250_000) })
	}
	wg.Wait()
	return s
}

func (s *service) startAgain() (took time.Duration) {
	began := time.Now()
	s.Process = testenv.Start(s.t, testenv.Weir(s.t), "serve", "-c", s.file).WaitPort(s.gateway).WaitPort(s.admin)
	return time.Since(began)
}

func (s *service) metric(name string) int {
	_, metrics := s.get(s.admin, "/metrics", "")
	return int(s.numberAfter(name, metrics))
}

func TestKillAmongAMillionCountersAndAThousandBansASecond(t *testing.T) {
	s := startWithAMillionCounters(t)
	const perSecond, seconds = 1000, 12
	// Each of the million keeps changing, so that saves are as large as they get.
	var churn sync.WaitGroup
	churn.Go(func() { s.askForClients(0, 1_000_000) })
	var bannedAt []time.Time
	var slowest time.Duration
	began := time.Now()
	for n := range perSecond * seconds {
		time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / perSecond)))
		client, sent := netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)}).String(), time.Now()
		s.get(s.gateway, "/login", client)
		if status, _ := s.get(s.gateway, "/login", client); status != http.StatusForbidden {
			t.Fatalf("client %d got %d", n, status)
		}
		bannedAt, slowest = append(bannedAt, time.Now()), max(slowest, time.Since(sent))
	}
	churn.Wait()
	killed := time.Now()
	s.Kill()
	took, bans, counters := s.startAgain(), s.metric("weir_bans_in_force"), s.metric("weir_counters")
	var lost time.Duration
	if bans < len(bannedAt) {
		lost = killed.Sub(bannedAt[bans])
	}
	t.Logf("%d bans in %s, the slowest in %s; the last %s of them lost; %d counters back after %s",
		len(bannedAt), killed.Sub(began), slowest, lost, counters, took)
	if lost > time.Second || counters < 1_000_000+len(bannedAt)-5*perSecond {
		t.Fail()
	}
}

func TestLoadingAMillionCountersStaysWithinALowerBound(t *testing.T) {
	s := startWithAMillionCounters(t)
	began := time.Now()
	s.Stop()
	stopped, started := time.Since(began), s.startAgain()
	if t.Logf("stopped in %s and started in %s", stopped, started); s.metric("weir_counters") != 1_000_000 {
		t.Errorf("%d counters are back", s.metric("weir_counters"))
	}
	s.Stop()
	rules, _ := os.ReadFile(s.file)
	if err := os.WriteFile(s.file, []byte(strings.Replace(string(rules), "256MB", "16MB", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	s.startAgain()
	peak, counters := s.peakMB(), s.metric("weir_counters")
	if t.Logf("under 16MB, %d counters are back, with a peak of %.0f MB", counters, peak); peak > 2*16+50 || counters < 250_000 {
		t.Fail()
	}
}
