package algorithm

const (
	// ExactCount is the largest count for which every hit keeps its own time.
	// Above it, hits in the same 1/ExactCount of the window share an entry.
	ExactCount = 128

	// MaxHits bounds Counter.Hits: a full exact log, then a raised count that
	// adds an entry for every slice that the window touches.
	MaxHits = 2*ExactCount + 1
)

// Hit is cost that stops counting at one time. It packs into 12 bytes.
type Hit struct {
	expiresLow, expiresHigh uint32
	cost                    uint32
}

// NewHit returns a hit that counts until expires.
func NewHit(expires, cost int64) Hit {
	return Hit{uint32(expires), uint32(expires >> 32), uint32(cost)}
}

// Expires returns the first time at which h no longer counts.
func (h Hit) Expires() int64 { return int64(h.expiresHigh)<<32 | int64(h.expiresLow) }

// Cost returns what h uses.
func (h Hit) Cost() int64 { return int64(h.cost) }

func (c *Counter) dropExpiredHits(now int64) {
	for len(c.Hits) > 0 && c.Hits[0].Expires() <= now {
		c.Used -= c.Hits[0].Cost()
		c.Hits = c.Hits[1:]
	}
}

// whenFreed returns the time by which hits worth cost have expired.
func (c *Counter) whenFreed(cost int64) int64 {
	for _, hit := range c.Hits {
		if cost -= hit.Cost(); cost <= 0 {
			return hit.Expires()
		}
	}
	return c.Expires
}

func (c *Counter) addHit(l *Limit, now, cost int64) {
	expires := max(now+l.Window, c.Expires) // keeps the order if the clock steps back
	sharedFrom := expires
	if l.Count > ExactCount {
		slice := (l.Window + ExactCount - 1) / ExactCount
		sharedFrom -= expires % slice
	}
	switch last, shared := len(c.Hits)-1, c.Expires >= sharedFrom; {
	case last >= 0 && shared:
		c.Hits[last] = NewHit(expires, c.Hits[last].Cost()+cost)
	case last >= 0:
		c.Hits = append(c.Hits, NewHit(expires, cost))
	case c.Used > 0 && !shared:
		c.Hits = append(c.Hits, NewHit(c.Expires, c.Used), NewHit(expires, cost))
	}
	c.Expires = expires
	c.Used += cost
}
