package survey

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const maxTexts, maxRows = 20_000, 10

// counter counts texts in bounded space. When it is full it forgets the rarer
// half, so the count of a text that became common late can be a little low.
type counter map[string]*uses

type uses struct {
	requests, byCrowd, byPeople int
	people                      pace // a minute
	note                        string
}

func (c counter) add(text string) *uses {
	text = text[:min(len(text), maxTextBytes)]
	u := c[text]
	if u == nil {
		if len(c) == maxTexts {
			counts := make([]int, 0, len(c))
			for _, u := range c {
				counts = append(counts, u.requests)
			}
			slices.Sort(counts)
			maps.DeleteFunc(c, func(_ string, u *uses) bool { return u.requests <= counts[len(counts)/2] })
		}
		u = new(uses)
		c[strings.Clone(text)] = u
	}
	u.requests++
	return u
}

func (c counter) top() []Row {
	var rows []Row
	for text, u := range c {
		rows = append(rows, Row{Name: text, Requests: u.requests, Note: u.note})
	}
	return top(rows)
}

func byRequests(a, b Row) int {
	return cmp.Or(cmp.Compare(b.Requests, a.Requests), strings.Compare(a.Name, b.Name))
}

// top returns the rows with the most requests.
func top(rows []Row) []Row {
	rows = slices.DeleteFunc(rows, func(r Row) bool { return r.Requests == 0 })
	slices.SortFunc(rows, byRequests)
	return append([]Row{}, rows[:min(len(rows), maxRows)]...)
}
