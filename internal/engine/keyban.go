package engine

import "time"

// keyBan returns how long manual bans still cover the request's keys. That of a
// shadow rule is suspended.
func (e *Engine) keyBan(v *Verdict) (left time.Duration) {
	if e.keyBans == nil {
		return 0
	}
	for i := range v.Rules {
		if r := &v.Rules[i]; e.keyBans.BansKeys(r.Rule.Name) && !r.Rule.Shadow {
			left = max(left, e.keyBans.KeyBan(&r.Key))
		}
	}
	return left
}
