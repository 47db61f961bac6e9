package redis

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/weirlimit/weir/store"
)

const (
	// strikeLimit is how many calls must fail in turn to make an outage.
	strikeLimit = 3
	// leastPatience is how long a connection, or a probe of a Redis that was
	// well, may take. No request waits for either.
	leastPatience = time.Second
	// warmFor is how long after a reply its connection is taken to be open.
	warmFor = 100 * time.Millisecond
)

// link is the connection to Redis, and the judgement of whether Redis is usable.
type link struct {
	target  target
	timeout time.Duration
	logger  *slog.Logger
	probe   func(context.Context, rueidis.Client) error
	// life ends when the store is closed.
	life context.Context

	client  atomic.Pointer[rueidis.Client] // nil until Redis has been usable
	closing sync.WaitGroup                 // clients that were replaced

	down     atomic.Bool
	strikes  atomic.Int64 // calls that failed one after another
	answered atomic.Int64 // when the last successful call began, since start
	start    time.Time
	doubt    chan struct{} // asks for a check

	mu         sync.Mutex // orders changes of down and their logs
	rejected   bool       // this outage's log has said that Redis rejects the settings
	complained time.Time
}

func (l *link) patience() time.Duration { return max(l.timeout, leastPatience) }

// failing reports whether the last call failed.
func (l *link) failing() bool { return l.strikes.Load() > 0 || l.down.Load() }

func (l *link) warm() bool {
	return !l.failing() && time.Since(l.start)-time.Duration(l.answered.Load()) < warmFor
}

// call runs a decision's call within the timeout, and draws conclusions from it.
func (l *link) call(do func(context.Context, rueidis.Client) error) error {
	if l.down.Load() {
		return store.ErrUnavailable
	}
	began, strikes := time.Now(), l.strikes.Load()
	client := l.client.Load()
	err := do(&socketDeadline{context.Background(), began.Add(l.timeout)}, *client)
	switch {
	case err == nil:
		l.answered.Store(int64(began.Sub(l.start)))
		l.strikes.Store(0)
	case client != l.client.Load(): // its successor has passed a probe
	// Calls that one stall held up together are one strike.
	case l.strikes.CompareAndSwap(strikes, strikes+1) && strikes+1 >= strikeLimit:
		l.leave(err)
	default:
		l.suspect()
		l.complain(err)
	}
	return err
}

// command runs one step of any other work, which may wait longer than a decision.
func (l *link) command(ctx context.Context, do func(context.Context, rueidis.Client) error) error {
	if l.down.Load() {
		return store.ErrUnavailable
	}
	limited, cancel := context.WithTimeout(ctx, l.patience())
	defer cancel()
	err := do(limited, *l.client.Load())
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		l.suspect()
		l.complain(err)
		return fmt.Errorf("%w: %w", store.ErrUnavailable, l.target.scrub(err))
	}
}

// complain logs, once a minute, a refusal that a probe might not meet, such as
// of a command that only bans need.
func (l *link) complain(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if rejects(err) && time.Since(l.complained) > time.Minute {
		l.complained = time.Now()
		l.logger.Error("Redis rejected a command", "redis", l.target, "error", l.target.scrub(err))
	}
}

func (l *link) suspect() {
	select {
	case l.doubt <- struct{}{}:
	default:
	}
}

// check probes Redis, and leaves or rejoins it accordingly.
func (l *link) check() {
	wasDown, limit := l.down.Load(), l.patience()
	if wasDown {
		limit = l.timeout // a Redis too slow for decisions is not back
	}
	if err := l.connect(limit); err != nil {
		l.leave(err)
	} else if wasDown {
		l.rejoin()
	}
}

// connect probes with the present client, which may know of nodes that the URL
// does not name, and then with a new one, which finds where a name now leads.
func (l *link) connect(limit time.Duration) error {
	old := l.client.Load()
	if old != nil && l.probeWithin(limit, *old) == nil {
		return nil
	}
	client, err := rueidis.NewClient(l.options())
	if err == nil {
		err = l.probeWithin(limit, client)
	}
	if err != nil {
		if client != nil {
			l.closing.Go(client.Close)
		}
		return err
	}
	l.client.Store(&client)
	if old != nil {
		l.closing.Go((*old).Close)
	}
	return nil
}

// probeWithin reports whether a probe succeeds within limit, once the
// connection is open.
func (l *link) probeWithin(limit time.Duration, client rueidis.Client) error {
	if limit < l.patience() {
		if err := l.probeWithin(l.patience(), client); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(l.life, limit)
	defer cancel()
	return l.probe(ctx, client)
}

func (l *link) leave(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	left := !l.down.Swap(true)
	switch {
	case l.life.Err() != nil:
	case rejects(cause) && !l.rejected:
		l.rejected = true
		l.logger.Error("Redis rejects the settings, so decisions follow on_failure until it accepts them", "redis", l.target, "error", l.target.scrub(cause))
	case left:
		l.logger.Warn("Redis is unavailable, so decisions follow on_failure until it is back", "redis", l.target, "error", l.target.scrub(cause))
	}
	if left {
		l.suspect()
	}
}

func (l *link) rejoin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.strikes.Store(0)
	l.rejected = false
	l.logger.Info("Redis is back, and limits are shared again", "redis", l.target)
	l.down.Store(false)
}

// close is called once life has ended and no check is running.
func (l *link) close() {
	l.down.Store(true)
	if client := l.client.Load(); client != nil {
		(*client).Close()
	}
	l.closing.Wait()
}
