package weir

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weirlimit/weir/internal/duration"
	"github.com/weirlimit/weir/store"
)

// Header names in net/http's canonical form.
const (
	policyField    = "Ratelimit-Policy"
	stateField     = "Ratelimit"
	limitField     = "X-Ratelimit-Limit"
	remainingField = "X-Ratelimit-Remaining"
	resetField     = "X-Ratelimit-Reset"
)

// fields are the rate limit headers of one response.
type fields struct {
	policy, state string
	// legacy describes the tightest limit. Its count is zero if it is not sent.
	legacy struct{ count, remaining, resetAt int64 }
}

func (p *pass) fields() fields {
	var f fields
	var room [128]byte
	state := room[:0]
	for i := range p.applied {
		a, check := &p.applied[i], &p.asked.Checks[i]
		if a.rule.Shadow {
			continue
		}
		limits, usages := a.limits, check.Usage
		if a.outcome == Banned {
			if limits == noLimits {
				limits = a.rule.limits
			}
			var banned [maxRates]store.Usage
			usages = banned[:len(limits.limits)]
			for j := range usages {
				usages[j].Reset = a.wait
			}
		}
		for j, usage := range usages {
			if p.policy.standardFields {
				if len(state) > 0 {
					f.policy, state = f.policy+", ", append(state, ", "...)
				}
				f.policy += limits.policies[j]
				state = strconv.AppendInt(append(append(state, limits.names[j]...), ";r="...), usage.Remaining, 10)
				state = strconv.AppendInt(append(state, ";t="...), duration.Seconds(usage.Reset), 10)
			}
			if p.policy.legacyFields {
				f.considerLegacy(limits.limits[j].Count, usage, p.asked.Now)
			}
		}
	}
	f.state = string(state)
	return f
}

func (f *fields) considerLegacy(count int64, usage store.Usage, now int64) {
	resetAt := duration.Seconds(time.Duration(now)*time.Microsecond + usage.Reset)
	if l := &f.legacy; l.count == 0 || usage.Remaining < l.remaining || usage.Remaining == l.remaining && resetAt > l.resetAt {
		l.count, l.remaining, l.resetAt = count, usage.Remaining, resetAt
	}
}

func (f fields) addTo(header http.Header) {
	if f.state != "" {
		lines := []string{f.policy, f.state} // one allocation for both
		addLine(header, policyField, lines[0:1:1])
		addLine(header, stateField, lines[1:2:2])
	}
	f.setLegacy(header)
}

func addLine(header http.Header, name string, line []string) {
	if earlier := header[name]; len(earlier) > 0 {
		line = slices.Concat(earlier, line)
	}
	header[name] = line
}

// restore puts back whatever addTo added and header no longer has.
func (f fields) restore(header http.Header) {
	if f.state != "" && !slices.Contains(header[policyField], f.policy) {
		header[policyField] = append(header[policyField], f.policy)
	}
	if f.state != "" && !slices.Contains(header[stateField], f.state) {
		header[stateField] = append(header[stateField], f.state)
	}
	f.setLegacy(header)
}

// setLegacy leaves a tighter limit in place: these fields can describe only one.
func (f fields) setLegacy(header http.Header) {
	if f.legacy.count == 0 {
		return
	}
	if other := firstValue(header, remainingField); other != "" {
		if remaining, err := strconv.ParseInt(other, 10, 64); err == nil && remaining <= f.legacy.remaining {
			return
		}
	}
	header[limitField] = []string{strconv.FormatInt(f.legacy.count, 10)}
	header[remainingField] = []string{strconv.FormatInt(f.legacy.remaining, 10)}
	header[resetField] = []string{strconv.FormatInt(f.legacy.resetAt, 10)}
}

func policyItem(quotedName string, limit store.Limit) string {
	item := quotedName + ";q=" + strconv.FormatInt(limit.Count, 10)
	if limit.Window%time.Second == 0 {
		item += ";w=" + strconv.FormatInt(duration.Seconds(limit.Window), 10)
	}
	return item
}

// quoteFieldString writes a Structured Fields string, which holds only ASCII:
// other bytes are percent-encoded.
func quoteFieldString(text string) string {
	quoted := []byte{'"'}
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			quoted = append(quoted, '\\', c)
		case c < ' ' || c > '~':
			quoted = fmt.Appendf(quoted, "%%%02X", c)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}
