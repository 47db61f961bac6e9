package route

import (
	"slices"
	"strings"
)

// Match is a pattern and the cleanest reading of a path that fits it.
// The zero value stands for the cleanest reading of all.
type Match struct {
	pattern *Pattern
	reading int
}

// Match reports whether any reading of t fits any of the patterns.
func (t *Target) Match(patterns []*Pattern) (Match, bool) {
	for i, r := range t.read() {
		for _, p := range patterns {
			if (t.overlong || p.fitsPath(r.segments, false)) && p.fitsHost(t) &&
				(p.fitsMethod(t.method) || t.altMethod != "" && p.fitsMethod(t.altMethod) || slices.ContainsFunc(t.overrides, p.fitsMethod)) {
				return Match{p, i}, true
			}
		}
	}
	return Match{}, false
}

// Excepted reports whether every reading of t fits one of the patterns, letter
// case included. As sent, a final slash must agree too.
func (t *Target) Excepted(patterns []*Pattern) bool {
	for _, method := range t.overrides {
		if !t.exceptedAs(method, patterns) {
			return false
		}
	}
	return t.exceptedAs(t.method, patterns)
}

func (t *Target) exceptedAs(method string, patterns []*Pattern) bool {
	for _, r := range t.read() {
		fits := func(p *Pattern) bool {
			segments := r.segments
			if r.asSent && p.finalSlash && !p.below {
				last := len(segments) - 1
				if segments[last].exact != "" {
					return false
				}
				segments = segments[:last]
			}
			return p.fitsPath(segments, true) && p.fitsHost(t) && p.fitsMethod(method)
		}
		if t.overlong || !slices.ContainsFunc(patterns, fits) {
			return false
		}
	}
	return true
}

// Path returns the matched path in the form that keys use.
func (t *Target) Path(m Match) string { return t.cleanPath(&t.read()[m.reading]) }

// Param returns the segment {name} in the form that keys use, or nothing if
// the matched pattern lacks it.
func (t *Target) Param(m Match, name string) string {
	if m.pattern == nil {
		return ""
	}
	segments := t.read()[m.reading].segments
	if i := m.pattern.paramIndex(name); 0 <= i && i < len(segments) {
		return t.CleanParam(segments[i].folded)
	}
	return ""
}

// CleanParam returns a decoded segment in the form that keys use.
func (t *Target) CleanParam(value string) string {
	value, _, _ = strings.Cut(value, ";")
	return t.fold(value)
}

func (p *Pattern) fitsMethod(method string) bool {
	return p.method == "" || strings.EqualFold(p.method, method) || p.method == "GET" && strings.EqualFold(method, "HEAD")
}

func (p *Pattern) fitsHost(t *Target) bool { return p.host == nil || p.host.Match(t.Host()) }

func (p *Pattern) fitsPath(segments []segment, exactCase bool) bool {
	if len(segments) < len(p.segments) || len(segments) > len(p.segments) && !p.below {
		return false
	}
	for i := range p.segments {
		var fits bool
		switch want := &p.segments[i]; {
		case want.param != "":
			fits = segments[i].exact != ""
		case exactCase:
			fits = want.exact.Match(segments[i].exact)
		default:
			fits = want.folded.Match(segments[i].folded)
		}
		if !fits {
			return false
		}
	}
	return true
}
