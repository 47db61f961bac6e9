package weir

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var statusRange = regexp.MustCompile(`^(?:([1-5])xx|([1-5]\d\d)(?:\s*[-–]\s*([1-5]\d\d))?)$`)

// ParseStatuses reads an HTTP status such as "401", a class such as "5xx", or a
// range such as "400-404".
func ParseStatuses(text string) ([]int, error) {
	var codes []int
	if match := statusRange.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); match != nil {
		first, last := match[2], match[3]
		if class := match[1]; class != "" {
			first, last = class+"00", class+"99"
		} else if last == "" {
			last = first
		}
		from, _ := strconv.Atoi(first)
		to, _ := strconv.Atoi(last)
		for code := from; code <= to; code++ {
			codes = append(codes, code)
		}
	}
	if len(codes) == 0 {
		return nil, fmt.Errorf("%.60q is not an HTTP status; write a code from 100 to 599 like 401, a class like 5xx or a range like 400-404, and several as [401, 403]", text)
	}
	return codes, nil
}

// Statuses parses statuses that are written in the program. It panics on a bad one.
func Statuses(texts ...string) []int {
	var all []int
	for _, text := range texts {
		codes, err := ParseStatuses(text)
		if err != nil {
			panic("weir: " + err.Error())
		}
		all = append(all, codes...)
	}
	return all
}
