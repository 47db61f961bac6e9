// Package httpfield reads single values from a query or from cookies. It is as
// lenient as the applications behind the limiter are: net/url and net/http drop
// a pair with a bad escape or an odd byte, which would let it escape a rule.
package httpfield

import (
	"bytes"
	"strings"

	"github.com/weirlimit/weir/internal/route"
)

// Query appends the decoded values of the parameter name to values.
// It allocates only for a pair that has escapes.
func Query(values []string, query, name string) []string {
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); len(key) >= len(name) && len(key) <= 3*len(name) && unescape(key) == name {
			values = append(values, unescape(value))
		}
	}
	return values
}

// QueryAliases appends the decoded values of the parameters that are not called
// name, but that PHP reads as name: " s", "s[]", or "a.b" for "a_b".
func QueryAliases(values []string, query, name string) []string {
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); isAlias(key, name) {
			values = append(values, unescape(value))
		}
	}
	return values
}

func isAlias(key, name string) bool {
	if len(key) < len(name) || !strings.ContainsAny(key, "%+ .[") {
		return false
	}
	var room [128]byte
	text, _, _ := bytes.Cut(bytes.TrimLeft(route.AppendUnescaped(room[:0], key), " +"), []byte{0})
	if base, index, _ := bytes.Cut(text, []byte("[")); bytes.IndexByte(index, ']') >= 0 {
		text = base
	}
	for i, c := range text {
		if c == ' ' || c == '+' || c == '.' || c == '[' {
			text[i] = '_'
		}
	}
	return string(text) == name && unescape(key) != name
}

func unescape(text string) string {
	if !strings.ContainsAny(text, "%+") {
		return text
	}
	return string(route.AppendUnescaped(nil, strings.ReplaceAll(text, "+", " ")))
}

// Cookie appends the values of the cookie name, in the lines of a Cookie header,
// to values.
func Cookie(values, lines []string, name string) []string {
	for _, line := range lines {
		for pair := range strings.SplitSeq(line, ";") {
			if key, value, _ := strings.Cut(pair, "="); strings.TrimSpace(key) == name {
				if value = strings.Trim(value, " \t\""); strings.Contains(value, "%") {
					value = string(route.AppendUnescaped(nil, value)) // as PHP and Express do
				}
				values = append(values, value)
			}
		}
	}
	return values
}

// IsToken reports whether name can be the name of a header.
func IsToken(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}
