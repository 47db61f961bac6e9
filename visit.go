package weir

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/felixge/httpsnoop"

	"github.com/weirlimit/weir/internal/engine/gate"
)

// visit is an admitted request while its handler runs, and that handler's context.
type visit struct {
	context.Context
	limiter *Limiter
	outer   *visit

	addr      netip.Addr
	viaProxy  bool
	holdsSlot bool
	rules     []string
	ruleRoom  [2]string

	header          http.Header
	fields          fields
	pending         []pendingFailure
	reserves, slots []*gate.Hold
	answered        sync.Once
}

type visitKey struct{}

func (v *visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

func visitOf(ctx context.Context) *visit {
	v, _ := ctx.Value(visitKey{}).(*visit)
	return v
}

// decided reports whether l has applied the named rule to this request already.
func (v *visit) decided(l *Limiter, name string) bool {
	return v != nil && (v.limiter == l && slices.Contains(v.rules, name) || v.outer.decided(l, name))
}

// startVisit takes over what an admitted pass holds.
func (p *pass) startVisit(viaProxy bool) *visit {
	v := &visit{
		Context: p.ctx, limiter: p.limiter, outer: p.outer,
		addr: p.request.Addr, viaProxy: viaProxy, holdsSlot: p.outer != nil && p.outer.holdsSlot,
		fields: p.fields(), pending: p.pendingFailures(),
	}
	v.rules = v.ruleRoom[:0]
	for i := range p.applied {
		a := &p.applied[i]
		v.rules = append(v.rules, a.rule.Name)
		if a.reserve != nil {
			v.reserves = append(v.reserves, a.reserve)
		}
		if a.slot != nil {
			v.slots, v.holdsSlot = append(v.slots, a.slot), v.holdsSlot || !a.rule.Shadow
		}
		a.reserve, a.slot = nil, nil
	}
	return v
}

func (v *visit) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	status := statusUnknown // if the handler panics
	defer func() {
		v.answer(status)
		for _, slot := range v.slots {
			slot.Release()
		}
	}()
	if v.fields != (fields{}) || len(v.pending) > 0 {
		v.header = w.Header()
		v.fields.addTo(v.header)
		if len(v.pending) > 0 || !keepsHeaders(next) {
			w = v.watch(w)
		}
	}
	next.ServeHTTP(w, r.WithContext(v))
	status = http.StatusOK
}

// keepsHeaders reports whether a handler promises never to remove or replace a
// response header, as the gateway does. Its writer then need not be wrapped.
func keepsHeaders(handler http.Handler) bool {
	keeper, ok := handler.(interface{ KeepsHeaders() bool })
	return ok && keeper.KeepsHeaders()
}

// answer runs just before the status is sent, so that a client cannot learn of
// a failure before it is counted.
func (v *visit) answer(status int) {
	v.answered.Do(func() {
		// The handler may have replaced the fields, or a proxied 1xx cleared them.
		v.fields.restore(v.header)
		if len(v.pending) == 0 {
			return
		}
		if v.Err() != nil {
			status = statusUnknown
		}
		if err := v.limiter.record(context.WithoutCancel(v), v.pending, status); err != nil {
			v.limiter.logger.Error("the store failed to count a failure", "error", err)
		}
		for _, reserve := range v.reserves {
			reserve.Release()
		}
	})
}

// watch returns w, with all its optional methods, calling answer before the
// first thing that fixes the status.
func (v *visit) watch(w http.ResponseWriter) http.ResponseWriter {
	return httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
					v.answer(status)
				}
				next(status)
			}
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(body []byte) (int, error) { v.answer(http.StatusOK); return next(body) }
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(body io.Reader) (int64, error) { v.answer(http.StatusOK); return next(body) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { v.answer(http.StatusOK); next() }
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) { v.answer(http.StatusSwitchingProtocols); return next() }
		},
	})
}
