// Package fleet lets the instances on one shared store see each other's traffic.
//
// Each posts its seconds and periods to the store's board as they end, and only
// an instance whose dashboard is open reads them.
package fleet

import (
	"bytes"
	"compress/flate"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/weirlimit/weir/admin/internal/traffic"
	"github.com/weirlimit/weir/store"
)

const (
	// heartbeat is how often an idle instance posts, in seconds.
	heartbeat = 15
	// silence is how long after its last post an instance is taken to be gone.
	silence = (2*heartbeat + 5) * time.Second
	// postedRows is how many of each table's busiest rows are posted.
	postedRows = 32
)

// Card is what an instance says of itself.
type Card struct {
	Name, Version string
	// Rules is a digest of the rules in force.
	Rules string
}

// post is the JSON that is deflated and put after "ID SECOND ".
type post struct {
	Card Card
	Tick traffic.Tick
}

// Fleet is one instance's part in a fleet. It is safe for concurrent use.
type Fleet struct {
	// ID tells this instance from all others, and from its own restarts.
	ID    string
	board store.Board
	ticks chan traffic.Tick
	done  chan struct{}

	mu     sync.Mutex
	peers  map[string]*peer
	readAt time.Time
}

// Join starts to post what Tell is told, with the card that card returns then.
func Join(board store.Board, card func() Card) *Fleet {
	f := &Fleet{ID: rand.Text()[:10], board: board, ticks: make(chan traffic.Tick, 8), done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.publish(card)
	}()
	return f
}

// Tell passes on a tick without waiting. What the store has no time for is lost.
func (f *Fleet) Tell(tick traffic.Tick) {
	select {
	case f.ticks <- tick:
	default:
	}
}

// Leave posts what is still to be posted. Tell must not be called again.
func (f *Fleet) Leave() {
	close(f.ticks)
	<-f.done
}

func (f *Fleet) publish(card func() Card) {
	var posted post
	var text bytes.Buffer
	deflater, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
	for tick := range f.ticks {
		f.forgetUnread()
		next := post{card(), tick}
		if tick.IsEmpty() && next.Card == posted.Card && tick.Second-posted.Tick.Second < heartbeat {
			continue
		}
		if tick.Period != nil {
			next.Tick.Period = tick.Period.Trimmed(postedRows)
		}
		text.Reset()
		fmt.Fprintf(&text, "%s %d ", f.ID, tick.Second)
		deflater.Reset(&text)
		if json.NewEncoder(deflater).Encode(next) == nil && deflater.Close() == nil && f.board.Post(context.Background(), text.Bytes()) == nil {
			posted = next
		}
	}
}
