package admin

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/admin/internal/traffic"
	"github.com/weirlimit/weir/internal/adminapi"
	"github.com/weirlimit/weir/internal/duration"
	"github.com/weirlimit/weir/internal/netset"
)

// rankedRows is how many clients or paths a ranking lists.
const rankedRows = 10

func (h *Handler) overview(r *http.Request) (adminapi.Overview, error) {
	query, err := readQuery(r, "window")
	if err != nil {
		return adminapi.Overview{}, err
	}
	window, err := duration.Parse(cmp.Or(query.Get("window"), "1m"))
	if err != nil || window < 10*time.Second || window > traffic.MaxWindow {
		return adminapi.Overview{}, badRequest("window must be from 10s to %s", duration.Format(traffic.MaxWindow))
	}
	recent := h.recorder.Recent(window)
	overview := adminapi.Overview{
		Instance: h.instance, UptimeSeconds: duration.Seconds(time.Since(h.started)), WindowSeconds: duration.Seconds(window),
		EverDecided: h.recorder.Totals().Decisions != traffic.Counts{},
		Decisions:   grouped(recent.Decisions), PerSecond: series(recent.Seconds),
		Latency: adminapi.Latency{
			Median: recent.Decide.Quantile(0.5).Seconds(), P99: recent.Decide.Quantile(0.99).Seconds(),
			StoreMedian: recent.Store.Quantile(0.5).Seconds(), StoreP99: recent.Store.Quantile(0.99).Seconds(),
		},
		Rules:   []adminapi.Rule{},
		Clients: rank(recent.Clients, h.clientRow), Paths: rank(recent.Paths, pathRow), Estimated: recent.Estimated,
		Store: h.describeStore(), Reload: h.reloadsSoFar().latest,
	}
	for _, rule := range h.limiter.Rules() {
		overview.Rules = append(overview.Rules, describeRule(rule, recent.Rules[traffic.RuleID{Name: rule.Name, Shadow: rule.Shadow}]))
	}
	if playing := h.options.SampleTraffic; playing != nil {
		overview.SampleTraffic = new(playing.Load())
	}
	return overview, nil
}

func (h *Handler) switchSampleTraffic(r *http.Request) (adminapi.SampleTraffic, error) {
	wanted, err := readBody[adminapi.SampleTraffic](r)
	if err == nil {
		h.options.SampleTraffic.Store(wanted.Playing)
	}
	return wanted, err
}

func grouped(c traffic.Counts) adminapi.Counts {
	return adminapi.Counts{
		Admitted: c[weir.Admitted],
		Refused:  c[weir.Limited] + c[weir.Busy] + c[weir.Unavailable] + c[weir.Invalid],
		Banned:   c[weir.Banned] + c[weir.Denied],
	}
}

func series(seconds []traffic.Counts) adminapi.Series {
	n := len(seconds)
	s := adminapi.Series{Admitted: make([]uint64, n), Refused: make([]uint64, n), Banned: make([]uint64, n)}
	for i, second := range seconds {
		c := grouped(second)
		s.Admitted[i], s.Refused[i], s.Banned[i] = c.Admitted, c.Refused, c.Banned
	}
	return s
}

func describeRule(rule weir.Rule, verdicts traffic.Counts) adminapi.Rule {
	described := adminapi.Rule{
		Name: rule.Name, Shadow: rule.Shadow, Direct: rule.Direct,
		Conditional: len(rule.When)+len(rule.Unless)+len(rule.Except) > 0,
		Match:       rule.Match, Key: rule.Key, CountStatus: rule.Count.Status, Concurrency: rule.Concurrency.Max,
		Counts: grouped(verdicts),
	}
	for _, rate := range rule.Limit {
		described.Limit = append(described.Limit, rate.String())
	}
	for _, length := range rule.Ban {
		described.Ban = append(described.Ban, duration.Format(length))
	}
	return described
}

func (h *Handler) describeStore() adminapi.Store {
	stats := h.limiter.Store().Stats()
	described := adminapi.Store{
		Kind: stats.Kind, Shared: stats.Shared, Degraded: stats.Degraded, Bans: stats.Bans,
		Counters: stats.Counters, Bytes: stats.Bytes, MaxBytes: stats.MaxBytes,
		Evictions: stats.Evicted.NeverRefused + stats.Evicted.Refused + stats.Evicted.Bans,
	}
	var err error
	if described.BanFile, err = h.banFile(); err != nil {
		described.BanFileError = err.Error()
	}
	return described
}

func (h *Handler) clientRow(c traffic.Client) adminapi.Row {
	return adminapi.Row{
		Address: netset.Format(c.Network), Rule: c.Rule, Key: c.Key(),
		BannedByHand: c.Network.IsValid() && h.limiter.Store().ManualBan(c.Network.Addr()) > 0,
	}
}

func pathRow(p traffic.Path) adminapi.Row { return adminapi.Row{Path: p.String()} }

func rank[K comparable](tallies map[K]traffic.Tally, name func(K) adminapi.Row) adminapi.Ranking {
	rows := make([]adminapi.Row, 0, len(tallies))
	for key, tally := range tallies {
		row := name(key)
		row.Requests, row.Refused, row.Banned, row.Shadowed = tally.Requests, tally.Refused, tally.Banned, tally.Shadowed
		rows = append(rows, row)
	}
	return adminapi.Ranking{
		Busiest:      top(rows, func(r *adminapi.Row) uint64 { return r.Requests }),
		MostRefused:  top(rows, func(r *adminapi.Row) uint64 { return r.Refused }),
		MostShadowed: top(rows, func(r *adminapi.Row) uint64 { return r.Shadowed }),
	}
}

// top returns the rows that score highest, and above zero. Ties go by name, so
// that rows do not swap places from one refresh to the next.
func top(rows []adminapi.Row, score func(*adminapi.Row) uint64) []adminapi.Row {
	best := make([]adminapi.Row, 0, rankedRows+1)
	for i := range rows {
		row := &rows[i]
		if score(row) == 0 || len(best) == rankedRows && score(row) < score(&best[rankedRows-1]) {
			continue
		}
		place, _ := slices.BinarySearchFunc(best, row, func(held adminapi.Row, row *adminapi.Row) int {
			return cmp.Or(cmp.Compare(score(row), score(&held)), cmp.Compare(held.Path, row.Path),
				cmp.Compare(held.Address, row.Address), cmp.Compare(held.Key, row.Key))
		})
		best = slices.Insert(best, place, *row)[:min(len(best)+1, rankedRows)]
	}
	return best
}
