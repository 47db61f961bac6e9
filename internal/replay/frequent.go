package replay

import (
	"cmp"
	"slices"
	"strings"
)

const (
	maxCandidates = 16
	maxShownBytes = 512 // a bot's name can come late in its agent
)

// frequent finds the commonest text in bounded space, by the Space-Saving
// algorithm. It is exact for up to maxCandidates different texts, and otherwise
// still holds any that makes up more than one in maxCandidates.
type frequent []candidate

type candidate struct {
	text string
	// Of count, inherited belonged to the texts that this one displaced.
	count, inherited int
}

func (f *frequent) add(text string) {
	text = text[:min(len(text), maxShownBytes)]
	rarest := 0
	for i := range *f {
		c := &(*f)[i]
		if c.text == text {
			c.count++
			return
		}
		if c.count < (*f)[rarest].count {
			rarest = i
		}
	}
	if len(*f) < maxCandidates {
		*f = append(*f, candidate{strings.Clone(text), 1, 0})
		return
	}
	count := (*f)[rarest].count
	(*f)[rarest] = candidate{strings.Clone(text), count + 1, count}
}

// top needs at least one text to have been added.
func (f frequent) top() string {
	return slices.MinFunc(f, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.count-b.inherited, a.count-a.inherited), strings.Compare(a.text, b.text))
	}).text
}
