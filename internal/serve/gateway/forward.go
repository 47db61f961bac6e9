package gateway

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/http1"
)

// trip carries one request to the application, and its answer back. It begins
// with the request's head buffered. One goroutine may write while another reads.
type trip interface {
	WriteBody(piece []byte) error
	Flush() error
	EndBody(trailer http1.Fields) error
	// BreakOff says that the rest of the body will not come, and keeps listening.
	BreakOff()

	// ReadHead returns the next answer, interim or final.
	ReadHead() (*http1.Response, error)
	// ReadBody returns the next piece, which is good until the next call, or io.EOF.
	ReadBody() ([]byte, error)
	// BodyReady reports whether ReadBody is known to return without waiting.
	BodyReady() bool
	Trailer() http1.Fields

	// Stale reports, after a failure, whether the connection may have been closing
	// just as the request went out.
	Stale() bool
	// KeepAlive and Abort may be called from any goroutine.
	KeepAlive()
	Abort()
	// Finish comes last. If both messages were whole, the connection may be used again.
	Finish(whole bool)
}

// forward passes an admitted request on, and its answer back.
func (x *exchange) forward() {
	if err := x.Await(); err != nil {
		x.fail(err)
		return
	}
	x.prepareRequest()
	x.beginWatching()
	defer x.client.Watch(nil)
	head, stale, err := x.ask(reuse)
	if stale && mayRepeat(x.in) {
		head, _, err = x.ask(dialAnew)
	}
	if err != nil {
		x.fail(err)
		return
	}
	x.settle(engine.Ending{Status: head.Status})
	x.relay(head)
}

// mayRepeat reports whether a request only reads, and has no body.
func mayRepeat(r *http1.Request) bool {
	return r.Length == 0 && (r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions)
}

// ask sends the request and returns the head of the final answer. After an error
// the trip is over.
func (x *exchange) ask(how connecting) (head *http1.Response, stale bool, err error) {
	if x.client.Context().Err() != nil {
		return nil, false, errLeft
	}
	trip, err := x.gateway.app.begin(x.client, &x.out, &x.own, how)
	if err != nil {
		return nil, false, err
	}
	x.setTrip(trip)
	if x.whole {
		// An application may answer and close without taking it all, so go on to listen.
		if trip.WriteBody(x.start) != nil || trip.EndBody(x.requestTrailer()) != nil {
			x.unsent.Store(true)
		}
	} else {
		x.startSending()
	}
	if head, err = x.awaitAnswer(); err != nil {
		stale = trip.Stale()
		if cause := x.endTrip(false); cause != nil {
			return nil, false, cause
		}
	}
	return head, stale, err
}

func (x *exchange) awaitAnswer() (*http1.Response, error) {
	for {
		head, err := x.trip.ReadHead()
		switch {
		case err != nil, head.Status >= http.StatusOK:
			return head, err
		case head.Status == http.StatusSwitchingProtocols && x.out.Upgrade != "" && isWebSocket(head.Upgrade):
			return head, nil
		case head.Status == http.StatusSwitchingProtocols:
			return nil, errSwitch
		case head.Status != http.StatusContinue: // the client has had weir's
			x.prepareInterim(head)
			_ = x.client.WriteHead(&x.answer) // the watchdog sees that it has left
		}
	}
}

// relay passes the final answer on. Nobody may be there to read it.
func (x *exchange) relay(head *http1.Response) {
	x.prepareAnswer(head)
	patient := x.verdict.HoldsSlot()
	if broken := x.markAnswered(patient); broken != nil {
		x.drain(patient)
		x.fail(broken)
		return
	}
	x.status = head.Status
	err := x.client.WriteHead(&x.answer)
	if head.Status == http.StatusSwitchingProtocols {
		x.start = nil
		x.startSending()
	}
	for err == nil {
		if !x.trip.BodyReady() {
			if err = x.client.Flush(); err != nil {
				break
			}
		}
		piece, readErr := x.trip.ReadBody()
		if readErr != nil {
			x.endAnswer(head, readErr)
			return
		}
		x.moves.Add(1)
		x.sent += int64(len(piece))
		err = x.client.WriteBody(piece)
	}
	x.drain(patient)
}

func (x *exchange) endAnswer(head *http1.Response, err error) {
	if !errors.Is(err, io.EOF) {
		if x.endTrip(false) == nil {
			x.gateway.logger.Error("the application broke off its answer", "error", err)
		}
		return
	}
	trailer := answerTrailer(head, x.trip.Trailer())
	_ = x.endTrip(true) // the answer is whole, whatever happened since
	x.release()         // before the client can send its next request
	_ = x.client.End(trailer)
}

// drain ends a trip whose client has left. A request that holds a slot is heard
// out: the application would go on working, unseen, while the slot went to the next.
func (x *exchange) drain(patient bool) {
	x.left.Store(true)
	for patient {
		_, err := x.trip.ReadBody()
		patient = err == nil
	}
	_ = x.endTrip(false) // there is nobody to tell
}

// lastWriteTime is how long a write may take to return once it has been answered.
const lastWriteTime = 100 * time.Millisecond

// endTrip stops the upload and lets go of the application. It returns why the
// trip was cut short, if it was.
func (x *exchange) endTrip(answered bool) error {
	trip := x.trip
	if x.sending != nil {
		x.stopping.Store(true)
		x.client.StopReading()
		if !answered {
			trip.Abort()
		}
		select {
		case <-x.sending:
		case <-time.After(lastWriteTime):
			answered = false
			trip.Abort()
			<-x.sending
		}
		x.sending = nil
	}
	cause := x.setTrip(nil)
	trip.Finish(answered && cause == nil && !x.unsent.Load())
	x.unsent.Store(false)
	return cause
}
