package accesslog

import (
	"bytes"
	"strings"
	"time"
)

// role is what a field of a line says.
type role uint8

const (
	asNothing role = iota
	asPeer
	asForwarded // the hops before the peer, or up to it
	asFront     // the hops before the peer, or the host: only its text tells
	asDate
	asTime
	asEndTime
	asRequestLine
	asTarget
	asPath
	asQuery
	asMethod
	asHost
	asStatus
	asElapsed
	asVerdict // weir's
	asLogger
	asRemark  // what a program has to say
	asMessage // a whole line that this one carries
	roles

	// A line can have many of these.
	asHeader
	asCookie
	asAnswerHeader
)

// roleNames has what nginx, Caddy, Traefik, Envoy, Cloudflare, CloudFront, W3C
// logs and common custom formats call each role. Templates, JSON and columns all
// use these names. Where a line has several, the earliest here is taken.
var roleNames = [roles]string{
	asPeer: "remote_addr remote_ip downstream_direct_remote_address downstream_remote_address ClientAddr ClientIP c-ip " +
		"client_ip clientip client ip proxy_protocol_addr",
	asForwarded: "http_x_forwarded_for x_forwarded_for x-forwarded-for X-Forwarded-For request_X-Forwarded-For forwarded_for xff XFF " +
		"x_forward_for x-forward-for proxy_add_x_forwarded_for ClientHost",
	asFront:       "host_or_forwarded",
	asDate:        "date",
	asTime:        "msec ts " + startNames + " time_iso8601 time_local @timestamp timestamp timestamp(ms) time",
	asEndTime:     "EdgeEndTimestamp",
	asRequestLine: "request",
	asTarget:      "request_uri url RequestPath ClientRequestURI x-envoy-origin-path cs-uri",
	asPath:        "uri path request_path ClientRequestPath cs-uri-stem",
	asQuery:       "args query_string request_query query cs-uri-query",
	asMethod:      "request_method method RequestMethod ClientRequestMethod cs-method",
	asHost:        "host http_host vhost authority :authority RequestHost ClientRequestHost x-host-header cs-host cs(Host) server_name",
	asStatus:      "status status_code response_code DownstreamStatus EdgeResponseStatus sc-status",
	asElapsed:     "request_time duration_ms duration_us Duration duration time-taken",
	asVerdict:     "verdict",
	asRemark:      "msg",
	asLogger:      "logger",
	asMessage:     "log MESSAGE message",
}

// startNames are the times at which a request came. The others are when it ended.
const startNames = "start_time StartUTC StartLocal EdgeStartTimestamp"

// units are those of the durations whose name tells. Others have their maker's.
var units = map[string]time.Duration{"request_time": time.Second, "duration_ms": time.Millisecond, "duration_us": time.Microsecond}

// headerNames are the usual names of headers, beside those that show by their start.
var headerNames = map[string]string{
	"User-Agent": "user_agent user-agent agent ClientRequestUserAgent",
	"Referer":    "referer referrer http_referrer ClientRequestReferer",
}

// nameStarts come before the name of a header or a cookie.
var nameStarts = []struct {
	text string
	role role
}{
	{"http_", asHeader}, {"cs(", asHeader}, {"cookie_", asCookie},
	{"upstream_http_", asAnswerHeader}, {"upstream_trailer_", asAnswerHeader}, {"sent_http_", asAnswerHeader}, {"origin_", asAnswerHeader},
}

// makerNames are fields that give away who wrote a line.
var makerNames = map[*maker]string{
	weir:       "verdict",
	traefik:    "DownstreamStatus RequestPath",
	envoy:      "response_flags downstream_remote_address",
	cloudflare: "EdgeStartTimestamp",
	cloudFront: "x-edge-location x-edge-request-id x-host-header",
}

// meaning is what a field's name says of it.
type meaning struct {
	role  role
	rank  uint8  // from 1, the best
	name  []byte // of a header or a cookie
	start bool   // a time is when the request came
	unit  time.Duration
	maker *maker
}

var meanings = func() map[string]*meaning {
	all := map[string]*meaning{}
	for r, names := range roleNames {
		for i, name := range strings.Fields(names) {
			all[name] = &meaning{role: role(r), rank: uint8(i + 1), unit: units[name]}
		}
	}
	for name := range strings.FieldsSeq(startNames) {
		all[name].start = true
	}
	for header, names := range headerNames {
		for name := range strings.FieldsSeq(names) {
			all[name] = &meaning{role: asHeader, name: []byte(header)}
		}
	}
	for m, names := range makerNames {
		for name := range strings.FieldsSeq(names) {
			if all[name] == nil {
				all[name] = new(meaning)
			}
			all[name].maker = m
		}
	}
	return all
}()

// meaningOf returns what a name means, which may borrow it.
func meaningOf(name []byte) meaning {
	if known := meanings[string(name)]; known != nil {
		return *known
	}
	for _, start := range nameStarts {
		if rest, ok := bytes.CutPrefix(name, []byte(start.text)); ok {
			return meaning{role: start.role, name: bytes.TrimSuffix(rest, []byte(")"))}
		}
	}
	if header, ok := bytes.CutPrefix(name, []byte("request_")); ok && len(header) > 0 && header[0] <= 'Z' {
		return meaning{role: asHeader, name: header} // Traefik's, with a capital
	}
	if bytes.IndexByte(name, '-') > 0 { // such as X-Real-IP, under its own name
		return meaning{role: asHeader, name: name}
	}
	return meaning{}
}
