package policy

import "github.com/weirlimit/weir/internal/route"

// Only returns a copy of p that has just the rules that keep accepts.
func (p *Policy) Only(keep func(*Rule) bool) *Policy {
	next := *p
	next.rules, next.index, next.named, next.quickByName = nil, route.Index{}, nil, [256]*Rule{}
	for _, r := range p.rules {
		if keep(r) {
			next.Add(r)
		}
	}
	return &next
}
