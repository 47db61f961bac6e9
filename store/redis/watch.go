package redis

import (
	"context"
	"time"
)

const (
	// retryInterval is how often Redis is tried during an outage.
	retryInterval = 500 * time.Millisecond
	sweepInterval = 10 * time.Second
)

// watch does the store's background work until life ends.
func (s *Store) watch(life context.Context) {
	polls, retries, sweeps := time.NewTicker(pollInterval), time.NewTicker(retryInterval), time.NewTicker(sweepInterval)
	defer polls.Stop()
	defer retries.Stop()
	defer sweeps.Stop()
	for life.Err() == nil {
		idleSince, work := s.now(), func(context.Context) {}
		select {
		case <-life.Done():
		case <-sweeps.C:
			s.known.sweep(s.now())
		case <-s.link.doubt:
			work = s.check
		case <-retries.C:
			if s.link.reportMissed(missedInterval); s.link.down.Load() {
				work = s.check
			}
		case <-polls.C:
			work = func(ctx context.Context) { _ = s.poll(ctx) } // a failure raises a doubt
		}
		if micros(s.now()-idleSince) > pollInterval+s.link.patience() {
			s.replica.slept.Store(true)
		}
		work(life)
	}
}

// check probes Redis, and leaves or rejoins it accordingly.
func (s *Store) check(life context.Context) {
	defer time.Sleep(retryInterval / 10) // a failure that recurs must not spin
	wasDown := s.link.down.Load()
	err := s.link.connect()
	if err == nil && wasDown {
		s.link.silent.Store(false)
		if err = s.sync(life); err == nil {
			s.link.rejoin()
		}
	}
	if err != nil {
		s.link.leave(err)
	}
}
