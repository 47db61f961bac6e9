package weir_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/store"
	"github.com/weirlimit/weir/store/memory"
)

func TestGetsWithTheSameCredentialsAreOneGuess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const session = "Cookie: session=1"
		quick := siteWith(t, login)
		var polls sync.WaitGroup
		defer polls.Wait()
		for i := range 5 {
			polls.Go(func() {
				quick.serving(quick.Handler(&slowApp{takes: time.Hour})).send(fmt.Sprint("/poll?channel=", i), session)
			})
		}
		synctest.Wait()
		start := time.Now()
		quick.expect(200, "/", session)
		quick.expect(200, "POST /", session)
		quick.expectTimes(5, 401, "/", session, fails)
		quick.expect(429, "/", session)
		equal(t, "the wait", time.Since(start), 0)
	})
}

func TestDifferentGuessesStillWait(t *testing.T) {
	for guess, through := range map[[2]string]int64{
		{"POST /", "A: %d"}: 5, {"/", "Authorization: Bearer %d"}: 5, {"/", "Cookie: sid=%d"}: 5, {"/", "X-Api-Key: %d"}: 5, {"/", "A: %d"}: 5 * 64,
	} {
		synctest.Test(t, func(t *testing.T) {
			s, slow := slowSite(t, time.Second, login)
			var wg sync.WaitGroup
			for i := range 400 {
				wg.Go(func() { s.send(guess[0], fmt.Sprintf(guess[1], i), fails) })
			}
			synctest.Wait()
			equal(t, fmt.Sprint(guess), slow.served.Load(), through)
			wg.Wait()
		})
	}
}

func TestABanCatchesARequestInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, slow := slowSite(t, time.Second, reports(weir.Concurrency{Max: 1, Queue: 1}))
		go s.from(bob).send("/")
		synctest.Wait()
		queued := make(chan int)
		go func() { queued <- s.send("/").Code }()
		synctest.Wait()
		must(s.Ban(t.Context(), alice, time.Hour))
		equal(t, "status", <-queued, 403)
		equal(t, "served", slow.served.Load(), 1)
		s.from(bob).expect(200, "/")
	})
}

func TestGatesAreTakenInOneOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := slowSite(t, time.Second, weir.Rule{Name: "r", Key: list("query:k"), Concurrency: weir.Concurrency{Max: 1, Wait: time.Minute}})
		var wg sync.WaitGroup
		for _, target := range list("/?k=a&k=b", "/?k=a&k=b", "/?k=b&k=a") {
			wg.Go(func() { equal(t, target, s.send(target).Code, 200) })
			synctest.Wait()
		}
		wg.Wait()
	})
}

func TestNoSlotIsHeldWhileWaitingForAnAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oneGuess := login
		oneGuess.Name, oneGuess.Limit = "sign-in", weir.Rates("1/m")
		s, _ := slowSite(t, time.Second, reports(weir.Concurrency{Max: 2}), oneGuess)
		done := make(chan map[int]int)
		go func() { done <- s.atOnce(2, "POST /") }()
		synctest.Wait()
		s.from(bob).expect(200, "POST /")
		wantStatuses(t, <-done, map[int]int{200: 2})
	})
}

func TestAHooksPanicFreesTheSlot(t *testing.T) {
	s := siteWith(t, reports(weir.Concurrency{Max: 1}))
	stop := s.Observe(func(*weir.Event) { panic("boom") })
	servePanicking(t, s)
	stop()
	s.expect(200, "/")
}

// remote behaves as a shared store does: it heeds its context, and can fall silent.
type remote struct {
	store.Store
	calls, silentFrom atomic.Int64
}

const remoteTimeout = 250 * time.Millisecond

func newRemote() *remote { return &remote{Store: must(memory.New(memory.Options{}))} }

func (r *remote) Stats() store.Stats { return store.Stats{Shared: true} }

func (r *remote) Decide(ctx context.Context, q *store.Query) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if call, from := r.calls.Add(1), r.silentFrom.Load(); from == 0 || call < from {
		return r.Store.Decide(ctx, q)
	}
	if !q.Offline {
		time.Sleep(remoteTimeout)
	}
	return unreachable{r.Store}.Decide(ctx, q)
}

func TestHangingUpDodgesNoCharge(t *testing.T) {
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	for _, rule := range []weir.Rule{login, {Name: "all", Limit: login.Limit}} {
		s := newSite(t, weir.Config{Store: newRemote(), Rules: []weir.Rule{rule}})
		for range 5 {
			equal(t, "status", s.serve(s.request("/", fails).WithContext(gone)).Code, 401)
		}
		s.expect(429, "/")
	}
}

func TestASilentStoreIsWaitedForOnce(t *testing.T) {
	for _, mode := range []weir.FailureMode{weir.FailLocal, weir.FailAllow} {
		for _, shadow := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				shared := newRemote()
				shared.silentFrom.Store(1)
				s := newSite(t, weir.Config{Store: shared, OnFailure: mode, Rules: []weir.Rule{
					reports(weir.Concurrency{Max: 1}), {Name: "r", Limit: weir.Rates("5/h"), Shadow: shadow},
				}})
				start := time.Now()
				s.expect(200, "/")
				equal(t, "the wait", time.Since(start), remoteTimeout)
			})
		}
	}
}

func TestAnOutageTellsOfNoUsage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newRemote()
		shared.silentFrom.Store(2) // between the look and the charge
		s := newSite(t, weir.Config{Store: shared, OnFailure: weir.FailAllow, Rules: []weir.Rule{
			{Name: "r", Limit: weir.Rates("5/h"), Concurrency: weir.Concurrency{Max: 1}},
		}})
		wantHeader(t, s.expect(200, "/"), "RateLimit")
		equal(t, "decision", must(s.Allow(t.Context(), "r", "k")), weir.Decision{Allowed: true, Degraded: true, Status: 200, Remaining: weir.Unlimited})
	})
}

func TestAFloodBehindABanSparesTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newRemote()
		s := newSite(t, weir.Config{Store: shared, Rules: []weir.Rule{withBan(weir.Rule{Name: "r", Limit: weir.Rates("1/10m")})}})
		s.expect(200, "/")
		must(s.Ban(t.Context(), alice, time.Minute))
		shared.calls.Store(0)
		for range 100 {
			wantHeader(t, s.expect(403, "/"), "Retry-After", "600")
		}
		equal(t, "calls", shared.calls.Load(), 1)
		equal(t, "bans, since looking starts none", len(must(s.Status(t.Context(), alice)).Bans), 1)
	})
}

func TestTheHandlersContextOutlivesItsRequest(t *testing.T) {
	s := siteWith(t, login)
	var kept context.Context
	s.serving(s.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { kept = r.Context() }))).send("/")
	s.from(bob).send("/")
	equal(t, "address", weir.ClientAddr(kept).String(), alice)
}
