package route

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Pattern is a parsed "[METHOD ][host]/path".
type Pattern struct {
	method     string
	host       Glob // nil for any host
	segments   []patternSegment
	below      bool // also matches all below its segments
	finalSlash bool
}

type patternSegment struct {
	param         string // if set, the segment matches anything but nothing
	exact, folded Glob
}

var methods = strings.Fields(`GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE BAN LINK UNLINK
	PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH ACL MKCALENDAR MERGE CHECKOUT MKACTIVITY`)

var (
	paramSegment = regexp.MustCompile(`^\{[\pL\pN_-]+\}$`)
	hostPattern  = regexp.MustCompile(`^([\w*.-]+|\[[0-9A-Fa-f:.]+\])(:\d+)?$`)
)

// Parse reads a pattern. Its errors say how to mend it.
func Parse(text string) (*Pattern, error) {
	p := new(Pattern)
	if err := p.parse(strings.TrimSpace(text)); err != nil {
		return nil, fmt.Errorf("the pattern %.80q %w", text, err)
	}
	return p, nil
}

func (p *Pattern) parse(text string) error {
	front, path, found := strings.Cut(text, "/")
	if !found {
		return errors.New("has no path; write it like /login, POST /login or GET /**")
	}
	if space := strings.LastIndexAny(front, " \t"); space >= 0 {
		p.method, front = strings.ToUpper(strings.TrimSpace(front[:space])), front[space+1:]
		if !slices.Contains(methods, p.method) {
			return errors.New("does not start with one HTTP method; write one such as GET or POST, or leave it out for all")
		}
	}
	var scratch Target
	switch {
	case strings.HasSuffix(front, ":"):
		return errors.New("has a scheme; write it like example.com/login or /login")
	case slices.Contains(methods, strings.ToUpper(front)) && p.method == "":
		return fmt.Errorf("needs a space after its method; write %s /%.80s", strings.ToUpper(front), path)
	case front != "" && !hostPattern.MatchString(front):
		return errors.New("has no valid host before its first slash; write it like /login or example.com/login, with any international name in its xn-- form")
	case front != "":
		scratch.host = front
		p.host = NewGlob(scratch.Host())
	}
	return p.parsePath(path, &scratch)
}

func (p *Pattern) parsePath(path string, scratch *Target) error {
	parts := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	p.finalSlash = path == "" || strings.HasSuffix(path, "/")
	if last := len(parts) - 1; last >= 0 && parts[last] == "**" {
		parts, p.below = parts[:last], true
	} else if last >= 0 {
		p.below = strings.HasSuffix(strings.ToLower(parts[last]), ".php")
	}
	if len(parts) > maxDepth {
		return fmt.Errorf("has over %d segments; end it sooner with /**", maxDepth)
	}
	for _, part := range parts {
		if paramSegment.MatchString(part) {
			name := part[1 : len(part)-1]
			if p.HasParam(name) {
				return fmt.Errorf("has %s twice; rename one", part)
			}
			p.segments = append(p.segments, patternSegment{param: name})
			continue
		}
		if err := checkSegment(part); err != nil {
			return err
		}
		var s patternSegment
		for _, piece := range NewGlob(part) {
			piece = scratch.decode(piece, false)
			s.exact, s.folded = append(s.exact, piece), append(s.folded, scratch.fold(piece))
		}
		p.segments = append(p.segments, s)
	}
	return nil
}

// checkSegment rejects what would silently never match.
func checkSegment(part string) error {
	switch {
	case strings.ContainsAny(part, "?#"):
		return errors.New("has a query or a fragment; match the path alone, and put the query under when: {query: {NAME: TEXT}}")
	case strings.Contains(part, "**"):
		return errors.New("has ** before its end; write * within one segment, or /** as the last")
	case strings.ContainsAny(part, "{}"):
		return errors.New("has a { that is not a whole segment like {id}; write * for part of a segment, or a final /** for all the rest")
	case strings.HasPrefix(part, ":"):
		return fmt.Errorf("has the segment %.40s; write {%.40s}, or %%3A for a real colon", part, part[1:])
	case part == "." || part == ".." || strings.ContainsAny(part, `;\`):
		return errors.New("has a dot segment, a backslash or a ;parameter, which paths are compared without; leave it out")
	case strings.HasSuffix(part, ",") || strings.HasSuffix(part, " ") || strings.Contains(part, ", "):
		return errors.New("looks like several patterns; write them as a list, like [/a, /b]")
	}
	return nil
}

// HasParam reports whether p has the segment {name}.
func (p *Pattern) HasParam(name string) bool { return p.paramIndex(name) >= 0 }

func (p *Pattern) paramIndex(name string) int {
	return slices.IndexFunc(p.segments, func(s patternSegment) bool { return s.param == name })
}
