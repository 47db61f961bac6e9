package gate

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitingIsBoundedAcrossKeysAndLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var set Set
		var wg sync.WaitGroup
		var turnedAway atomic.Int64
		const keys, each = 100, 200
		holds := make([]*Hold, keys)
		for key := range holds {
			claim := Claim{ID: ID{uint64(key)}, Weight: 1, Capacity: 1, Queue: each}
			holds[key] = set.TryAcquire(claim)
			for ticket := range uint64(each) {
				wg.Go(func() {
					claim := claim
					claim.Ticket = ticket
					hold := set.Acquire(context.Background(), claim, time.Now().Add(time.Hour))
					if hold == nil {
						turnedAway.Add(1)
					}
					hold.Release()
				})
			}
		}
		synctest.Wait()
		for _, hold := range holds {
			hold.Release()
			hold.Release()
		}
		wg.Wait()
		if got := turnedAway.Load(); got != keys*each-MaxWaiting || len(set.gates) != 0 || set.waiting != 0 {
			t.Errorf("%d were turned away; %d gates and %d waiters are left", got, len(set.gates), set.waiting)
		}
	})
}
