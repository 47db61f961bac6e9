package weir

import (
	"maps"
	"slices"

	"github.com/weirlimit/weir/internal/httpfield"
	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/internal/route"
)

type condition struct {
	networks *netset.Set // nil for any address
	fields   []fieldTest
}

type fieldTest struct {
	part keyPart
	text route.Glob
}

func compileConditions(into *[]condition, list string, specs []Condition) *ConfigError {
	for i, spec := range specs {
		path := itemPath(list, i)
		var c condition
		if len(spec.IP) > 0 {
			c.networks = new(netset.Set)
		}
		for j, entry := range spec.IP {
			if err := c.networks.Add(entry); err != nil {
				return faultAt(itemPath(path+".ip", j), "%v", err)
			}
		}
		fields := map[string]map[string]string{"header": spec.Header, "query": spec.Query, "cookie": spec.Cookie, "value": spec.Value}
		for _, kind := range slices.Sorted(maps.Keys(fields)) {
			for _, name := range slices.Sorted(maps.Keys(fields[kind])) {
				part, problem := newNamedPart(namedSources[kind], name)
				if problem != "" {
					return faultAt(path+"."+kind, "%.60q %s", name, problem)
				}
				c.fields = append(c.fields, fieldTest{part, route.NewGlob(fields[kind][name])})
			}
		}
		if c.networks == nil && len(c.fields) == 0 {
			return faultAt(path, "the condition is empty; give it ip, header, query, cookie or value, or remove it")
		}
		*into = append(*into, c)
	}
	return nil
}

// meets reports whether the request meets any of the conditions. A field sent
// more than once must fit every time to earn an exemption, and otherwise once:
// repeating a field never helps.
func (p *pass) meets(conditions []condition, exempts bool) bool {
	return slices.ContainsFunc(conditions, func(c condition) bool {
		if c.networks != nil && !c.networks.Contains(p.request.Addr) {
			return false
		}
		for _, field := range c.fields {
			values, fitting := p.sent(field.part), 0
			// A name that only PHP reads as this one can meet a condition, and
			// spoil an exemption, but not earn one.
			if field.part.source == fromQuery && (!exempts || len(values) > 0) {
				p.texts = httpfield.QueryAliases(values, p.query, field.part.name)
				values = p.texts
			}
			for _, value := range values {
				if field.text.Match(value) {
					fitting++
				}
			}
			if fitting == 0 || exempts && fitting < len(values) {
				return false
			}
		}
		return true
	})
}

func (c condition) needsAddress() bool { return c.networks != nil }
