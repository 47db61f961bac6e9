package weir

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/weirlimit/weir/internal/engine"
)

// visit is a request in one middleware, and the context of the handler behind it.
// That context may outlive the request, so it copies what it tells of the verdict.
type visit struct {
	context.Context
	limiter *Limiter
	outer   *visit
	request *http.Request

	addr     netip.Addr
	rules    []string // sorted
	ruleRoom [2]string

	verdict *engine.Verdict // until the handler returns
	writer  writer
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

// Decided implements policy.Program.
func (v *visit) Decided(rule string) bool {
	for outer := v.outer; outer != nil; outer = outer.outer {
		if _, found := slices.BinarySearch(outer.rules, rule); found && outer.limiter == v.limiter {
			return true
		}
	}
	return false
}

// Param implements policy.Program.
func (v *visit) Param(name string) string { return v.request.PathValue(name) }

// serve runs the handler of an admitted request.
func (v *visit) serve(w http.ResponseWriter, verdict *engine.Verdict, next http.Handler) {
	v.verdict, v.rules = verdict, v.ruleRoom[:0]
	for i := range verdict.Rules {
		v.rules = append(v.rules, verdict.Rules[i].Rule.Name)
	}
	slices.SortFunc(v.rules, strings.Compare)
	if len(v.rules) == 0 {
		next.ServeHTTP(w, v.request.WithContext(v))
		return
	}
	v.writer = writer{ResponseWriter: w, implied: http.StatusOK, visit: v}
	status := noStatus // if the handler panics
	defer func() { v.writer.announce(status) }()
	next.ServeHTTP(&v.writer, v.request.WithContext(v))
	status = http.StatusOK
}

const noStatus = 0

// answer runs just before the status is sent.
func (v *visit) answer(header http.Header, status int) {
	addFields(header, v.verdict)
	if status != noStatus {
		_ = v.verdict.Settle(v.Context, engine.Ending{Status: status}) // it logs its error
	}
}
