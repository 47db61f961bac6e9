// Package gate makes requests wait, first come first served, for those in
// flight on the same key. A gate exists only while it is held or waited for.
package gate

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// MaxWaiting bounds the waiters of a whole Set, whatever their keys.
const MaxWaiting = 16384

// ID names a gate.
type ID [3]uint64

// Claim asks for part of a gate's capacity. A gate that nobody holds admits
// any one claim.
type Claim struct {
	ID       ID
	Weight   int64
	Capacity int64
	// Learned makes Capacity only a first guess, which Hold.Learn corrects.
	Learned bool
	// Queue is how many may wait at the gate.
	Queue int
	// Ticket is the claim's place in the queue: lower goes first.
	Ticket uint64
}

// Set is a set of gates. The zero value is ready for use.
type Set struct {
	mu      sync.Mutex
	gates   map[ID]*gate
	waiting int
}

type gate struct {
	held, capacity int64
	queue          []*Hold
}

// Hold is a granted claim.
type Hold struct {
	// Ahead is the weight that others held when this claim was granted.
	Ahead int64

	set      *Set
	gate     *gate
	claim    Claim
	granted  chan struct{}
	released bool
}

// TryAcquire returns a hold if the claim fits at once, and otherwise nil.
func (s *Set) TryAcquire(claim Claim) *Hold {
	claim.Queue = 0
	hold, _ := s.enter(claim)
	return hold
}

// Acquire waits for a hold. It returns nil if the queue is full, the deadline
// passes or ctx is done.
func (s *Set) Acquire(ctx context.Context, claim Claim, deadline time.Time) *Hold {
	hold, queued := s.enter(claim)
	if !queued {
		return hold
	}
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-hold.granted:
		return hold
	case <-timer.C:
	case <-ctx.Done():
	}
	hold.Release()
	return nil
}

func (s *Set) enter(claim Claim) (hold *Hold, queued bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.gates[claim.ID]
	if g == nil {
		if s.gates == nil {
			s.gates = map[ID]*gate{}
		}
		g = &gate{capacity: claim.Capacity}
		s.gates[claim.ID] = g
	} else if !claim.Learned && g.capacity != claim.Capacity {
		g.capacity = claim.Capacity
		s.admitWaiters(g)
	}
	place, _ := slices.BinarySearchFunc(g.queue, claim.Ticket, func(h *Hold, ticket uint64) int {
		return cmp.Compare(h.claim.Ticket, ticket)
	})
	hold = &Hold{set: s, gate: g, claim: claim}
	switch {
	case place == 0 && g.fits(hold):
		g.grant(hold)
		return hold, false
	case len(g.queue) >= claim.Queue || s.waiting >= MaxWaiting:
		return nil, false
	}
	hold.granted = make(chan struct{})
	g.queue = slices.Insert(g.queue, place, hold)
	s.waiting++
	return hold, true
}

func (g *gate) fits(h *Hold) bool { return g.held == 0 || g.held+h.claim.Weight <= g.capacity }

func (g *gate) grant(h *Hold) {
	h.Ahead = g.held
	g.held += h.claim.Weight
}

func (s *Set) admitWaiters(g *gate) {
	for len(g.queue) > 0 && g.fits(g.queue[0]) {
		first := g.queue[0]
		g.queue[0], g.queue = nil, g.queue[1:]
		s.waiting--
		g.grant(first)
		close(first.granted)
	}
}

// Learn sets the capacity of the gate.
func (h *Hold) Learn(capacity int64) {
	h.set.mu.Lock()
	defer h.set.mu.Unlock()
	h.gate.capacity = capacity
	h.set.admitWaiters(h.gate)
}

// Release gives the hold back. It may be called again, and on nil.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	s, g := h.set, h.gate
	s.mu.Lock()
	defer s.mu.Unlock()
	if h.released {
		return
	}
	h.released = true
	if place := slices.Index(g.queue, h); place >= 0 {
		g.queue = slices.Delete(g.queue, place, place+1)
		s.waiting--
	} else {
		g.held -= h.claim.Weight
	}
	if s.admitWaiters(g); g.held == 0 {
		delete(s.gates, h.claim.ID)
	}
}
