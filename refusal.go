package weir

import (
	"cmp"
	"encoding/json"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/weirlimit/weir/internal/duration"
)

// refusals holds the response to each outcome but Admitted.
type refusals [outcomes]Response

var refusalKinds = [outcomes]struct {
	status int
	detail string
}{
	Limited:     {http.StatusTooManyRequests, "Too many requests. Wait for the time in Retry-After."},
	Banned:      {http.StatusForbidden, "This client is banned for the time in Retry-After."},
	Denied:      {http.StatusForbidden, "This address is not allowed."},
	Busy:        {http.StatusServiceUnavailable, "Too many requests are in progress. Try again shortly."},
	Unavailable: {http.StatusServiceUnavailable, "The limit cannot be checked right now. Try again shortly."},
}

// addressRefusals answer for the deny list and for manual bans.
var addressRefusals = newRefusals("", Response{})

func newRefusals(rule string, custom Response) (all refusals) {
	for outcome := Limited; outcome < outcomes; outcome++ {
		kind, response := refusalKinds[outcome], custom
		if outcome == Unavailable {
			response = Response{} // no fault of the client's, so never worded as one
		}
		response.Status = cmp.Or(response.Status, kind.status)
		contentType := "text/plain; charset=utf-8"
		if response.Body == "" {
			contentType, response.Body = "application/problem+json", problemBody(rule, response.Status, kind.detail)
		} else if json.Valid([]byte(response.Body)) {
			contentType = "application/json"
		}
		response.ContentType = cmp.Or(response.ContentType, contentType)
		all[outcome] = response
	}
	return all
}

// problemBody writes an RFC 9457 problem.
func problemBody(rule string, status int, detail string) string {
	body, _ := json.Marshal(struct {
		Title  string `json:"title,omitempty"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
		Rule   string `json:"rule,omitempty"`
	}{http.StatusText(status), status, detail, rule})
	return string(body) + "\n"
}

func (r *rule) compileResponse() *ConfigError {
	custom := r.Response
	if custom.Status != 0 && (custom.Status < 400 || custom.Status > 599) {
		return faultAt("response.status", "%d is not a refusal; write a status from 400 to 599", custom.Status)
	}
	if custom.ContentType != "" {
		if kind, _, err := mime.ParseMediaType(custom.ContentType); err != nil || !strings.Contains(kind, "/") || strings.ContainsAny(custom.ContentType, "\r\n\x00") {
			return faultAt("response.content_type", "%.60q is not a media type; write it like text/html; charset=utf-8", custom.ContentType)
		}
	}
	r.refusals = newRefusals(r.Name, custom)
	return nil
}

// refusal returns the response to a refused request, and sets the headers that
// go with it, Content-Type and the rate limit fields aside.
func (p *pass) refusal(header http.Header) Response {
	header["Cache-Control"] = []string{"no-store"}
	if wait := p.decision.RetryAfter; wait > 0 {
		header["Retry-After"] = []string{strconv.FormatInt(duration.Seconds(wait), 10)}
	}
	if p.allowOrigin(header) {
		exposed := "Retry-After"
		if p.policy.standardFields {
			exposed += ", RateLimit, RateLimit-Policy"
		}
		if p.policy.legacyFields {
			exposed += ", X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset"
		}
		header.Add("Access-Control-Expose-Headers", exposed)
	}
	if p.refuser == nil {
		return addressRefusals[p.decision.Outcome]
	}
	return p.refuser.refusals[p.decision.Outcome]
}

// allowOrigin lets the request's origin read the response, if it is listed.
func (p *pass) allowOrigin(header http.Header) bool {
	if len(p.policy.corsOrigins) == 0 {
		return false
	}
	switch origin := firstValue(p.request.Header, "Origin"); {
	case origin == "":
		return false
	case origin != "*" && slices.Contains(p.policy.corsOrigins, strings.ToLower(origin)):
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Allow-Credentials", "true")
	case slices.Contains(p.policy.corsOrigins, "*"):
		header.Set("Access-Control-Allow-Origin", "*")
	default:
		return false
	}
	header.Add("Vary", "Origin")
	return true
}

// approvePreflight sets the headers that make a browser go on to the real
// request, whose refusal its script can read.
func (p *pass) approvePreflight(header http.Header) bool {
	if !p.allowOrigin(header) {
		return false
	}
	header.Set("Access-Control-Allow-Methods", p.method)
	if asked := p.request.Header["Access-Control-Request-Headers"]; len(asked) > 0 {
		header.Set("Access-Control-Allow-Headers", strings.Join(asked, ", "))
	}
	// The application decides later preflights again.
	header.Set("Access-Control-Max-Age", "0")
	header.Set("Cache-Control", "no-store")
	return true
}
