package traffic

import (
	"sync/atomic"
	"time"
)

// Bounds are the upper ends of a Histogram's buckets. They reach from a
// decision in memory to a store's timeout.
var Bounds = [...]time.Duration{
	250, 500, time.Microsecond, 2500, 5 * time.Microsecond, 10 * time.Microsecond, 25 * time.Microsecond,
	50 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, time.Second,
}

// Histogram counts durations. Its last bucket has those beyond every bound.
type Histogram struct {
	Buckets [len(Bounds) + 1]uint64
	Sum     time.Duration
}

// Count returns how many durations h holds.
func (h Histogram) Count() (n uint64) {
	for _, count := range h.Buckets {
		n += count
	}
	return n
}

// Quantile estimates the duration below which a share of h lies. It is zero
// if h is empty, and at most the last bound.
func (h Histogram) Quantile(share float64) time.Duration {
	rank := share * float64(h.Count())
	if rank == 0 {
		return 0
	}
	var lower time.Duration
	for i, upper := range Bounds {
		count := float64(h.Buckets[i])
		if rank <= count {
			return lower + time.Duration(float64(upper-lower)*rank/count)
		}
		rank, lower = rank-count, upper
	}
	return lower
}

func (h Histogram) minus(earlier Histogram) Histogram {
	for i := range h.Buckets {
		h.Buckets[i] -= earlier.Buckets[i]
	}
	h.Sum -= earlier.Sum
	return h
}

func (h Histogram) plus(other Histogram) Histogram {
	for i := range h.Buckets {
		h.Buckets[i] += other.Buckets[i]
	}
	h.Sum += other.Sum
	return h
}

type liveHistogram struct {
	sum     atomic.Int64
	buckets [len(Bounds) + 1]atomic.Uint64
}

func (l *liveHistogram) add(d time.Duration) {
	i := 0
	for i < len(Bounds) && d > Bounds[i] {
		i++
	}
	l.buckets[i].Add(1)
	l.sum.Add(int64(d))
}

func (l *liveHistogram) addTo(h *Histogram) {
	for i := range l.buckets {
		h.Buckets[i] += l.buckets[i].Load()
	}
	h.Sum += time.Duration(l.sum.Load())
}
