package engine

import (
	"context"
	"log/slog"
	"strings"

	"github.com/weirlimit/weir/internal/netset"
)

const maxLoggedText = 200

func (e *Engine) logRefusals(ctx context.Context, v *Verdict) {
	if !v.Admitted() && v.Rule == "" && e.addressLog.Due(v.Now()) {
		e.log(ctx, v, slog.LevelInfo, "refused (sampled)", slog.String("outcome", v.Outcome.String()))
	}
	for i := range v.Rules {
		r := &v.Rules[i]
		if r.Outcome == Admitted || r.NewBan || !r.Rule.RefusalLog.Due(v.Now()) {
			continue
		}
		message := "refused (sampled)"
		if r.Rule.Shadow {
			message = "would have refused (sampled)"
		}
		e.log(ctx, v, slog.LevelInfo, message, slog.String("rule", r.Rule.Name), slog.String("outcome", r.Outcome.String()),
			slog.String("key", r.Key.String()), slog.Duration("retry_after", r.Wait))
	}
}

func (e *Engine) logBan(ctx context.Context, v *Verdict, r *RuleResult) {
	level, message := slog.LevelWarn, "banned"
	if r.Rule.Shadow {
		level, message = slog.LevelInfo, "would have banned"
	}
	e.log(ctx, v, level, message, slog.String("rule", r.Rule.Name), slog.String("key", r.Key.String()),
		slog.Duration("for", r.Wait), slog.Int("offence", int(r.check.Result.Offence)))
}

func (e *Engine) log(ctx context.Context, v *Verdict, level slog.Level, message string, attrs ...slog.Attr) {
	req := &v.Request
	for _, field := range [][2]string{{"client", netset.Format(req.Client)}, {"method", req.Method}, {"path", req.Path}} {
		if text := field[1]; text != "" {
			attrs = append(attrs, slog.String(field[0], strings.Clone(text[:min(len(text), maxLoggedText)])))
		}
	}
	e.logger.LogAttrs(ctx, level, message, attrs...)
}
