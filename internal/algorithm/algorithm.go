// Package algorithm defines the three ways of counting as integer functions
// of state and time. Times are microseconds. The Redis script repeats these
// functions, and a differential test holds the two together.
package algorithm

// Kind selects an algorithm. Its values are those of store.Algorithm.
type Kind uint8

const (
	// Sliding counts a hit at t during [t, t+Window).
	Sliding Kind = iota
	// Fixed opens a window at the first hit and forgets all when it closes.
	Fixed
	// Bucket drains Count in each Window, evenly, and holds Burst.
	Bucket
)

// Limit is a rate, within the bounds that package store sets.
type Limit struct {
	Kind   Kind
	Count  int64
	Burst  int64 // equals Count unless Kind is Bucket
	Window int64
}

// Counter is what one key has used of one limit. The zero value is unused.
// Call Advance with the current time before any other method.
type Counter struct {
	// Expires is when the counter is as good as unused.
	Expires int64

	// Used is the cost that counts now (Sliding, Fixed).
	Used int64
	// Hits adds up to Used, oldest first. It may be empty if all of Used is one
	// hit, which then counts until Expires (Sliding).
	Hits []Hit

	// A Bucket drains Rate in each window and is empty exactly Slack/Rate
	// microseconds before Expires, with 0 <= Slack < Rate.
	Rate  int64
	Slack int64
}

// Advance drops what no longer counts at now. It reports whether it also made
// a change that must be stored even if nothing is charged.
func (c *Counter) Advance(l *Limit, now int64) (mustStore bool) {
	switch {
	case c.Expires <= now:
		*c = Counter{Expires: now, Hits: c.Hits[:0], Rate: l.Count}
	case l.Kind == Sliding:
		c.dropExpiredHits(now)
	case l.Kind == Bucket && l.Count > c.Rate:
		// A raised rate drains from now on. A lowered one waits for the next
		// charge, so that 1000/h lowered to 1/h is not a lockout of 1000 hours.
		c.changeRate(l.Count, now)
		return true
	}
	return false
}

// Remaining returns the largest cost that fits now.
func (c *Counter) Remaining(l *Limit, now int64) int64 {
	if l.Kind == Bucket {
		return max(0, l.Burst-c.bucketLevel(l, now))
	}
	return max(0, l.Count-c.Used)
}

// Wait returns the exact time until cost fits. Cost is at most l.Burst.
func (c *Counter) Wait(l *Limit, now, cost int64) int64 {
	switch {
	case l.Kind == Bucket:
		return c.bucketWait(l, now, cost)
	case c.Used+cost <= l.Count:
		return 0
	case l.Kind == Sliding:
		return c.whenFreed(c.Used+cost-l.Count) - now
	default:
		return c.Expires - now
	}
}

// Usage returns Remaining and the time until it next rises, which is zero if
// nothing is used.
func (c *Counter) Usage(l *Limit, now int64) (remaining, reset int64) {
	remaining = c.Remaining(l, now)
	if remaining == l.Burst {
		return remaining, 0
	}
	return remaining, c.Wait(l, now, remaining+1)
}

// Charge uses cost, which must be positive and fit. It appends one hit at most,
// or two if Hits was empty.
func (c *Counter) Charge(l *Limit, now, cost int64) {
	switch l.Kind {
	case Sliding:
		c.addHit(l, now, cost)
	case Fixed:
		if c.Used == 0 {
			c.Expires = now + l.Window
		}
		c.Used += cost
	case Bucket:
		c.fillBucket(l, now, cost)
	}
}
