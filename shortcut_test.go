package weir_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir"
)

// Allow has a shortcut that Decide lacks. Here one limiter is asked both ways,
// and another only through Decide.
func TestAllowAgreesWithDecide(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			rule := randomRule(random, "r")
			rule.Key = pick(random, nil, nil, list("value:user"), list("header:Authorization"), list("ip", "path"))
			var limiters [2]*weir.Limiter
			for i := range limiters {
				limiters[i] = newLimiter(t, weir.Config{Rules: []weir.Rule{rule}, Deny: list(bob)})
			}
			for step := range 100 {
				key := pick(random, "ann", "ann", "bearer t", "Bearer t", alice, "2001:db8::1", "2001:db8::2", bob)
				req := weir.Request{Rules: list("r"), Key: key}
				var got weir.Decision
				if random.IntN(4) == 0 {
					got = must(limiters[0].Decide(t.Context(), req))
				} else {
					got = must(limiters[0].Allow(t.Context(), "r", key))
				}
				what := fmt.Sprintf("seed %d, step %d", seed, step)
				equal(t, what, got, must(limiters[1].Decide(t.Context(), req)))
				time.Sleep(pick(random, 0, 0, time.Millisecond, 300*time.Millisecond))
			}
		})
	}
}
