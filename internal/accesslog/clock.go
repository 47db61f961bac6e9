package accesslog

import (
	"math"
	"strconv"
	"time"
)

// noTime stands for a text that is no time.
const noTime = -1

// A time without a zone is UTC. Any layout also takes a fraction of a second.
var layouts = []string{
	"02/Jan/2006:15:04:05 -0700",
	time.RFC3339,
	"2006-01-02T15:04:05Z0700",
	"2006/01/02 15:04:05",
	"2006-01-02T15:04:05",
	"2006-01-02 15:04:05Z07:00",
	"2006-01-02 15:04:05 -0700",
	time.DateTime,
	"02/Jan/2006:15:04:05",
}

// clock reads times. Neighbouring lines mostly share one, and all share a layout.
type clock struct {
	text   string
	micros int64
	layout int
}

// read returns microseconds since 1970, or noTime.
func (c *clock) read(text []byte) int64 {
	if len(text) == 0 {
		return noTime
	}
	if string(text) != c.text {
		c.text = string(text)
		c.micros = c.parse(c.text)
	}
	return c.micros
}

func (c *clock) parse(text string) int64 {
	if isNumber(text) {
		return parseEpoch(text)
	}
	for range layouts {
		if t, err := time.Parse(layouts[c.layout], text); err == nil {
			return max(t.UnixMicro(), noTime)
		}
		c.layout = (c.layout + 1) % len(layouts)
	}
	return noTime
}

func isNumber(text string) bool {
	for _, c := range []byte(text) {
		if (c < '0' || c > '9') && c != '.' && c != '+' && c|0x20 != 'e' {
			return false
		}
	}
	return true
}

// parseEpoch reads seconds, milliseconds, microseconds or nanoseconds since
// 1970. From 1973 to 5138 their sizes tell them apart.
func parseEpoch(text string) int64 {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return noTime
	}
	for _, microsEach := range []float64{1e6, 1e3, 1, 1e-3} {
		if micros := number * microsEach; micros < 1e17 {
			return int64(math.Round(micros))
		}
	}
	return noTime
}

// parseElapsed reads seconds, or a text like "1.5ms", as microseconds.
func parseElapsed(text []byte) (micros int64, ok bool) {
	spelled := string(text)
	if seconds, err := strconv.ParseFloat(spelled, 64); err == nil {
		return int64(math.Round(seconds * 1e6)), 0 <= seconds && seconds < 1e9
	}
	d, err := time.ParseDuration(spelled)
	return d.Microseconds(), err == nil && d >= 0
}
