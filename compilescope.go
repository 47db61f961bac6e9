package weir

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/internal/route"
)

func (r *rule) compileScope() *ConfigError {
	if r.Direct && len(r.Match)+len(r.Except)+len(r.Count.Match) > 0 {
		return faultAt("direct", "a direct rule matches no request; remove direct, or remove match, except and count.match")
	}
	return cmp.Or(
		compilePatterns(&r.compiled.Match, "match", r.Match),
		compilePatterns(&r.compiled.Except, "except", r.Except),
		compilePatterns(&r.compiled.CountMatch, "count.match", r.Count.Match),
		compileConditions(&r.compiled.When, "when", r.When),
		compileConditions(&r.compiled.Unless, "unless", r.Unless),
	)
}

func compilePatterns(into *[]*route.Pattern, path string, texts []string) *ConfigError {
	for i, text := range texts {
		pattern, err := route.Parse(text)
		if err != nil {
			return faultAt(itemPath(path, i), "%v", err)
		}
		*into = append(*into, pattern)
	}
	return nil
}

func compileConditions(into *[]policy.Condition, list string, specs []Condition) *ConfigError {
	for i, spec := range specs {
		path := itemPath(list, i)
		var c policy.Condition
		if len(spec.IP) > 0 {
			c.Networks = new(netset.Set)
		}
		for j, entry := range spec.IP {
			if err := c.Networks.Add(entry); err != nil {
				return faultAt(itemPath(path+".ip", j), "%v", err)
			}
		}
		fields := map[string]map[string]string{"header": spec.Header, "query": spec.Query, "cookie": spec.Cookie, "value": spec.Value}
		for _, kind := range slices.Sorted(maps.Keys(fields)) {
			for _, name := range slices.Sorted(maps.Keys(fields[kind])) {
				part, err := policy.NamedPart(kind, name)
				if err != nil {
					return faultAt(path+"."+kind, "%.60q %v", name, err)
				}
				c.Fields = append(c.Fields, policy.Field{Part: part, Text: route.NewGlob(fields[kind][name])})
			}
		}
		if c.Networks == nil && len(c.Fields) == 0 {
			return faultAt(path, "the condition is empty; give it ip, header, query, cookie or value, or remove it")
		}
		*into = append(*into, c)
	}
	return nil
}

func (r *rule) compileKey(forRoute bool) *ConfigError {
	c := r.compiled
	if r.KeyFunc != nil {
		if len(r.Key) > 0 {
			return faultAt("key", "the rule has both Key and KeyFunc; keep one")
		}
		c.Key = []policy.Part{{Source: policy.FromFunc}}
		return nil
	}
	if len(r.Key) == 0 {
		r.Key = []string{"ip"}
	}
	for i, text := range r.Key {
		part, err := policy.ParsePart(text)
		if err != nil {
			return faultAt(itemPath("key", i), "%.60q %v", text, err)
		}
		// A route without patterns takes its parameters from the router.
		if part.Source == policy.FromParam && (!forRoute || len(c.Match) > 0) &&
			!slices.ContainsFunc(c.Match, func(p *route.Pattern) bool { return p.HasParam(part.Name) }) {
			return faultAt(itemPath("key", i), "%.60q is in no pattern of match; add {%s} to one, or use a name that is there", text, part.Name)
		}
		c.Key = append(c.Key, part)
	}
	return nil
}
