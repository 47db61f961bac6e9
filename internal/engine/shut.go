package engine

// KeyBanned reports whether one of an admitted request's keys has since been banned by hand.
func (v *Verdict) KeyBanned() bool { return v.engine.keyBan(v) > 0 }
