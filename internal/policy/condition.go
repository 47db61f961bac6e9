package policy

import (
	"slices"

	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/internal/route"
)

// Condition holds if the client is in Networks and every field fits.
type Condition struct {
	Networks *netset.Set // nil for any address
	Fields   []Field
}

// Field is a part of a request, and the text that it must fit.
type Field struct {
	Part Part
	Text route.Glob
}

func (c Condition) needsAddress() bool { return c.Networks != nil }

// meets reports whether the request meets any of the conditions.
func (r *Reading) meets(conditions []Condition, exempts bool) bool {
	return slices.ContainsFunc(conditions, func(c Condition) bool {
		return (c.Networks == nil || c.Networks.Contains(r.Addr)) &&
			!slices.ContainsFunc(c.Fields, func(field Field) bool { return !r.fits(field, exempts) })
	})
}

// fits takes every reading of a field to earn an exemption, and otherwise any
// one: repeating or respelling a field never helps.
func (r *Reading) fits(field Field, exempts bool) bool {
	v := &r.values
	v.Reset()
	r.read(field.Part)
	if exempts {
		if len(v.Exact) == 0 {
			return r.Mode == Screen && field.Part.Source == FromValue
		}
		misfits := func(text string) bool { return !field.Text.Match(text) }
		return !slices.ContainsFunc(v.Exact, misfits) && !slices.ContainsFunc(v.Others, misfits)
	}
	if field.Part.holdsCredentials() {
		for _, text := range v.Exact {
			respelled, _ := v.Credentials(text)
			v.Others = append(v.Others, respelled)
		}
	}
	return slices.ContainsFunc(v.Exact, field.Text.Match) || slices.ContainsFunc(v.Others, field.Text.Match)
}
