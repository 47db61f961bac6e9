package storetest

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weirlimit/weir/store"
)

// exactCount is the largest count for which a sliding window promises exact answers.
const exactCount = 128

type property struct {
	name string
	// run gets a rule name that the store has not seen.
	run func(t *rapid.T, f *fixture, rule string)
}

var properties = []property{
	{"answers equal the model's", matchesModel},
	{"a sliding window is never too lax, and at most a 128th too strict", slidesWithinBounds},
	{"the wait is true and a refusal costs nothing", waitsTruly},
}

func (p property) check(t *testing.T, shared *fixture) {
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		p.run(t, &fixture{t, shared.Clock, shared.store}, fmt.Sprint("run", runs))
	})
}

func drawSpan(t *rapid.T, least, most time.Duration, label string) time.Duration {
	return time.Duration(rapid.Int64Range(least.Microseconds(), most.Microseconds()).Draw(t, label)) * tick
}

// drawLimit returns a limit, with a count of at most maxSliding if it slides.
// Windows stay within a day so that all runs together pass only years.
func drawLimit(t *rapid.T, maxSliding int64) store.Limit {
	algorithm, most := rapid.SampledFrom(algorithms).Draw(t, "algorithm"), int64(store.MaxCount)
	if algorithm == store.Sliding {
		most = maxSliding
	}
	counts := rapid.OneOf(rapid.Int64Range(1, 8), rapid.Int64Range(1, most), rapid.Int64Range(most/2, most))
	window := rapid.SampledFrom([]time.Duration{store.MinWindow, time.Second, time.Minute, day}).Draw(t, "window")
	limit := rate(algorithm, counts.Draw(t, "count"), window+drawSpan(t, 0, time.Millisecond, "odd"))
	if algorithm == store.Bucket {
		limit.Burst = rapid.Int64Range(1, min(most, 3*limit.Count)).Draw(t, "burst")
	}
	return limit
}

func drawRule(t *rapid.T, rule string, maxSliding int64) store.Check {
	limit := rapid.Custom(func(t *rapid.T) store.Limit { return drawLimit(t, maxSliding) })
	window := func(l store.Limit) time.Duration { return l.Window }
	c := ask(rule, rapid.SliceOfNDistinct(limit, 1, 2, window).Draw(t, "limits")...)
	for range rapid.IntRange(0, 2).Draw(t, "bans") {
		c.Bans = append(c.Bans, drawSpan(t, tick, 2*c.Limits[0].Window, "ban"))
	}
	c.Forget = drawSpan(t, 0, 3*c.Limits[0].Window, "forget")
	return c
}

func drawCost(t *rapid.T, c store.Check) int64 {
	most := int64(store.MaxCount)
	for _, limit := range c.Limits {
		most = min(most, limit.Burst)
	}
	return rapid.OneOf(rapid.Int64Range(1, most), rapid.Just((most+2)/3)).Draw(t, "cost")
}

// drawPause favours the moments at which an answer changes.
func drawPause(t *rapid.T, last store.Check) time.Duration {
	edges := []time.Duration{0, last.Usage[0].Reset, last.Result.Wait, drawSpan(t, 0, last.Limits[0].Window, "span")}
	return max(0, rapid.SampledFrom(edges).Draw(t, "edge")-drawSpan(t, 0, tick, "early"))
}

func matchesModel(t *rapid.T, f *fixture, rule string) {
	m := model{map[counterName][]hit{}, map[string]modelBan{}}
	checks := make([]store.Check, rapid.IntRange(1, 3).Draw(t, "rules"))
	for i := range checks {
		checks[i] = drawRule(t, fmt.Sprint(rule, "-", i), exactCount)
		checks[i].Shadow = rapid.IntRange(0, 3).Draw(t, "shadow") == 3
	}
	for range 25 {
		for i := range checks {
			c := &checks[i]
			c.Cost = drawCost(t, *c)
			c.Mode = rapid.SampledFrom([]store.Mode{store.Charge, store.Charge, store.Charge, store.Peek, store.Look, store.Record}).Draw(t, "mode")
			c.Reserved = rapid.SampledFrom([]int64{0, 0, 0, 1, c.Cost}).Draw(t, "reserved")
		}
		want := newQuery(checks).Checks
		m.decide(want, f.Now().UnixMicro())
		for i, got := range f.decide(checks...) {
			f.answered(got, want[i].Result, want[i].Usage...)
		}
		f.Advance(drawPause(t, want[rapid.IntRange(0, len(want)-1).Draw(t, "pace")]))
	}
}

func slidesWithinBounds(t *rapid.T, f *fixture, rule string) {
	count := rapid.OneOf(rapid.Int64Range(exactCount-2, 400), rapid.Int64Range(1, store.MaxCount)).Draw(t, "count")
	limit := sliding(count, drawSpan(t, store.MinWindow, time.Hour, "window"))
	widened := sliding(count, limit.Window+limit.Window/exactCount)
	var hits []hit
	for range 60 {
		c, now := costing(ask(rule, limit), rapid.Int64Range(1, (count+3)/4).Draw(t, "cost")), f.Now().UnixMicro()
		got := f.decide(c)[0]
		if got.Result == admitted {
			equal(f, "room for what was admitted", remaining(hits, limit, now) >= c.Cost, true)
			hits = append(hits, hit{now, c.Cost})
		} else if longest := untilFits(hits, widened, now, c.Cost); got.Result.Wait > longest {
			t.Fatalf("told to wait %v, though %v is enough for a window a 128th longer", got.Result.Wait, longest)
		}
		if got.Result == admitted {
			f.Advance(drawSpan(t, 0, limit.Window/32, "pause"))
		} else {
			f.Advance(drawPause(t, got))
		}
	}
}

func waitsTruly(t *rapid.T, f *fixture, rule string) {
	c, witness := drawRule(t, rule, store.MaxCount), ask(rule+"-witness", rate(store.Fixed, 1000, 365*day))
	charged := int64(0)
	send := func() store.Check {
		got := f.decide(witness, c)
		if got[1].Result == admitted {
			charged++
		}
		equal(f, "charges to the other rule", 1000-got[0].Usage[0].Remaining, charged)
		return got[1]
	}
	for range 15 {
		c.Cost = drawCost(t, c)
		got := send()
		if wait := got.Result.Wait; got.Result != admitted {
			f.Advance(wait - tick)
			equal(f, "the wait a microsecond before its end", send().Result.Wait, tick)
			f.Advance(tick)
			equal(f, "the result after the wait", send().Result, admitted)
		}
		f.Advance(drawSpan(t, 0, c.Limits[0].Window/8, "pause"))
	}
}
