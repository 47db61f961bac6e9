package weir

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/store"
)

const (
	sampleEvery   = 10 * time.Second
	maxLoggedText = 200
)

// sampler lets one line through in each interval, so that a flood cannot fill a disk.
type sampler struct{ next atomic.Int64 }

func (s *sampler) due(nowMicros int64) bool {
	next := s.next.Load()
	return nowMicros >= next && s.next.CompareAndSwap(next, nowMicros+sampleEvery.Microseconds())
}

// resting reports that due would be false.
func (s *sampler) resting(nowMicros int64) bool { return nowMicros < s.next.Load() }

func (p *pass) logRefusals() {
	if p.refuser == nil && !p.decision.Allowed && p.limiter.addressLog.due(p.now()) {
		p.log(slog.LevelInfo, "refused (sampled)", slog.String("outcome", p.decision.Outcome.String()))
	}
	for i := range p.applied {
		a := &p.applied[i]
		if a.outcome == Admitted || a.newBan || !a.rule.refusalLog.due(p.now()) {
			continue
		}
		message := "refused (sampled)"
		if a.rule.Shadow {
			message = "would have refused (sampled)"
		}
		p.log(slog.LevelInfo, message, slog.String("rule", a.rule.Name), slog.String("outcome", a.outcome.String()),
			slog.String("key", p.asked.Checks[i].Key.String()), slog.Duration("retry_after", a.wait))
	}
}

func (p *pass) logBan(check *store.Check) {
	level, message := slog.LevelWarn, "banned"
	if check.Shadow {
		level, message = slog.LevelInfo, "would have banned"
	}
	p.log(level, message, slog.String("rule", check.Key.Rule()), slog.String("key", check.Key.String()),
		slog.Duration("for", check.Result.Wait), slog.Int("offence", int(check.Result.Offence)))
}

func (p *pass) log(level slog.Level, message string, attrs ...slog.Attr) {
	for _, field := range [][2]string{{"client", netset.Format(p.client)}, {"method", p.request.Method}, {"path", p.path}} {
		if text := field[1]; text != "" {
			attrs = append(attrs, slog.String(field[0], text[:min(len(text), maxLoggedText)]))
		}
	}
	p.limiter.logger.LogAttrs(p.ctx, level, message, attrs...)
}

// now returns the store's time if it was asked, which saves reading a clock.
func (p *pass) now() int64 {
	if p.asked.Now != 0 {
		return p.asked.Now
	}
	return time.Now().UnixMicro()
}
