package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/respond"
)

var (
	errTimeout = errors.New("no answer within the gateway's timeout")
	errStatus  = errors.New("the answer has an impossible status")
)

// exchange is one request's trip to the application and back.
//
// Its watchdog runs only while the application is the one that is waited for,
// so neither a slow upload nor a long stream sets it off. A request that holds
// a concurrency slot is not cancelled when its client leaves: the application
// would go on working, unseen, while the slot went to the next request.
type exchange struct {
	gateway   *Gateway
	in        *http.Request
	verdict   *engine.Verdict
	holdsSlot bool
	reply     reply
	upload    *upload // nil without a body

	ctx          context.Context // of the request to the application
	cancel       context.CancelCauseFunc
	stopWatching func() bool // for the client's leaving; nil without a slot

	mu       sync.Mutex // orders changes to the watchdog and the read deadline
	watchdog *time.Timer
	answered atomic.Bool // RoundTrip has returned
	ended    bool
}

func newExchange(g *Gateway, w http.ResponseWriter, r *http.Request, v *engine.Verdict) *exchange {
	parent := r.Context()
	x := &exchange{gateway: g, in: r, verdict: v, holdsSlot: v.HoldsSlot() || v.AwaitsEnding()}
	x.reply = reply{exchange: x, client: w, control: *http.NewResponseController(w)}
	if x.holdsSlot {
		parent = context.WithoutCancel(parent)
	}
	x.ctx, x.cancel = context.WithCancelCause(parent)
	x.watchdog = time.AfterFunc(g.timeout, func() { x.cancel(errTimeout) })
	if x.holdsSlot {
		x.stopWatching = context.AfterFunc(r.Context(), x.boundTheRest)
	}
	return x
}

// request returns the client's request, bound to the exchange.
func (x *exchange) request() *http.Request {
	ctx := x.ctx
	if x.in.ContentLength == 0 {
		return x.in.WithContext(ctx)
	}
	x.upload, ctx = newUpload(x)
	r := x.in.WithContext(ctx)
	r.Body = x.upload
	return r
}

// RoundTrip asks the application, and readies the reply for its answer.
func (x *exchange) RoundTrip(out *http.Request) (*http.Response, error) {
	if err := x.in.Context().Err(); err != nil {
		return nil, err
	}
	response, err := x.gateway.transport.RoundTrip(out)
	x.markAnswered()
	if err == nil {
		x.settle(response.Header, engine.Ending{Status: response.StatusCode})
	}
	if err != nil || response.StatusCode == http.StatusSwitchingProtocols {
		return response, err
	}
	if response.StatusCode < http.StatusOK {
		return nil, errors.Join(errStatus, response.Body.Close())
	}
	x.reply.prepare(response)
	if x.holdsSlot {
		response.Body = &drainedBody{response.Body, x}
	}
	return response, nil
}

func (x *exchange) settle(header http.Header, end engine.Ending) {
	var fields respond.Response
	fields.Build(x.verdict)
	fields.AddTo(header)
	_ = x.verdict.Settle(x.ctx, end) // it logs its error
}

func (x *exchange) markAnswered() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.answered.Store(true)
	if x.in.Context().Err() == nil {
		x.watchdog.Stop()
	}
	if x.upload != nil {
		x.upload.answeredLocked()
	}
}

// boundTheRest gives the application one more timeout to finish an answer that
// nobody reads any more.
func (x *exchange) boundTheRest() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.answered.Load() && !x.ended {
		x.watchdog.Reset(x.gateway.timeout)
	}
}

// fail answers for an application that did not.
func (x *exchange) fail(err error) {
	if x.in.Context().Err() != nil || x.upload != nil && x.upload.broken.Load() {
		// The client broke off.
		panic(http.ErrAbortHandler)
	}
	x.settle(x.reply.client.Header(), engine.Ending{Status: http.StatusBadGateway, Own: true})
	if errors.Is(context.Cause(x.ctx), errTimeout) {
		x.gateway.logger.Error("the application did not answer in time", "timeout", x.gateway.timeout.String())
		writeProblem(x.reply.client, http.StatusGatewayTimeout, "The application did not answer in time.")
		return
	}
	x.gateway.logger.Error("the application did not answer", "error", err)
	writeProblem(x.reply.client, http.StatusBadGateway, "The application could not be reached.")
}

func (x *exchange) end() {
	x.mu.Lock()
	x.ended = true
	x.watchdog.Stop()
	x.mu.Unlock()
	x.cancel(nil)
	if x.stopWatching != nil {
		x.stopWatching()
	}
	if x.upload != nil {
		x.upload.stop()
	}
	x.reply.end()
}

// drainedBody is an answer that is read to its end even if the client is gone.
type drainedBody struct {
	io.ReadCloser
	exchange *exchange
}

func (b *drainedBody) Close() error {
	b.exchange.boundTheRest()
	_, _ = io.Copy(io.Discard, b.ReadCloser) // however it ends, it has ended
	return b.ReadCloser.Close()
}
