package replay

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirlimit/weir"
)

// traffic has clients of many rates, each in bursts and lulls.
func traffic(random *rand.Rand, clients, mostEach int) []logged {
	var log []logged
	for client := range clients {
		var at time.Duration
		pace := 1 + random.IntN(300)
		for range 1 + random.IntN(1+random.IntN(mostEach)) {
			l := logged{at: at, client: fmt.Sprintf("10.0.%d.%d", client/256, client%256), line: fmt.Sprint("GET /", random.IntN(2)), status: 401 - 201*(random.IntN(4)/3)}
			if random.IntN(10) == 0 {
				l.line, l.headers = "OPTIONS /0", map[string][]string{origin: {"o"}, requestMethod: {"GET"}}
			}
			log = append(log, l)
			at += time.Duration(random.IntN(pace)*[]int{0, 1, 1, 1, 1, 1, 1, 1, 2, 8}[random.IntN(10)]) * time.Millisecond
		}
	}
	slices.SortStableFunc(log, func(a, b logged) int { return cmp.Compare(a.at, b.at) })
	return log
}

var spareRules = []string{
	"algorithm: sliding", "algorithm: fixed", "algorithm: bucket", "algorithm: bucket, burst: 7",
	"cost: 3", "cost: 40", "cost: 2, algorithm: bucket, burst: 15", "key: [ip, path], ban: 1s", "key: [ip, path], algorithm: bucket",
	"count: {status: 401}", "count: {status: 401}, algorithm: fixed", "count: {status: 401}, algorithm: bucket",
}

// wantSmallest replays the log with the advised count, and with one less.
func wantSmallest(t *testing.T, cfg weir.Config, log string, count int64, mayRefuse int) {
	t.Helper()
	refusedAt := func(count int64) int {
		cfg.Rules[0].Limit[0].Count = int(count)
		return run(t, cfg, log).ClientsRefused
	}
	if count == 0 {
		if refusedAt(2_000_000_000) <= mayRefuse {
			t.Errorf("no count was advised, but the largest spares enough")
		}
		return
	}
	if got := refusedAt(count); got > mayRefuse {
		t.Errorf("the advised count of %d refuses %d clients, not %d", count, got, mayRefuse)
	}
	if least := max(cfg.Rules[0].Cost, 1); count > int64(least) && refusedAt(count-1) <= mayRefuse {
		t.Errorf("%d was advised, but one less spares enough too", count)
	}
}

func TestAdvisedCountsAreTheSmallestThatSpare(t *testing.T) {
	for i, settings := range spareRules {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			rules := "rules: [{name: r, limit: 50/3s, " + settings + "}]"
			random := rand.New(rand.NewPCG(uint64(i), 1))
			for range 3 { // the most that any client needs
				log := caddy(traffic(random, 2, 600)...)
				wantSmallest(t, parseRules(t, rules), log, runYAML(t, rules, log).Rules[0].Peaks[0].Spare999, 0)
			}
			log := caddy(traffic(random, 200, 20)...)
			wantSmallest(t, parseRules(t, rules), log, runYAML(t, rules, log).Rules[0].Peaks[0].Spare99, 2)
		})
	}
}

func TestAdviceAllowsForSharedEntriesOfLargeCounts(t *testing.T) {
	const rules = "rules: [{name: r, limit: 5/10s}]"
	log := caddy(every(10*time.Millisecond, 1500, logged{})...) // exactly 1000 in any window
	count := runYAML(t, rules, log).Rules[0].Peaks[0].Spare99
	want(t, "above the exact peak", count > 1000, true)
	wantSmallest(t, parseRules(t, rules), log, count, 0)
}

func TestPercentilesAndHistogram(t *testing.T) {
	var log []logged
	for client := range 1000 {
		peak := map[int]int{989: 2, 990: 3, 991: 3, 992: 3, 993: 3, 994: 3, 995: 3, 996: 3, 997: 3, 998: 8, 999: 30}[client]
		log = append(log, every(time.Second, max(peak, 1), logged{client: fmt.Sprintf("10.0.%d.%d", client/256, client%256)})...)
	}
	peaks := runYAML(t, "rules: [{name: r, limit: [7/m, 9/2s]}]", combined(log...)).Rules[0].Peaks
	peaks[0].WithoutCrawlers, peaks[1].WithoutCrawlers = nil, nil
	want(t, "a minute", fmt.Sprint(peaks[0]), "{1m 7 client 1000 1 2 8 30 2 8 [{1 1 989} {2 2 1} {3 5 8} {6 7 0} {8 10 1} {11 20 0} {21 50 1}] <nil>}")
	want(t, "two seconds", fmt.Sprint(peaks[1]), "{2s 9 client 1000 1 2 2 2 2 2 [{1 1 989} {2 2 11}] <nil>}")
}
