package weir

import (
	"fmt"
	"log/slog"
	"net/http"

	"github.com/weirlimit/weir/store"
)

// Config configures a [Limiter]. The zero value counts in memory, by the
// address of the connection's peer. Package config reads one from a rules file.
type Config struct {
	// Rules are applied by Handler and Decide, and can be asked for by name.
	Rules []Rule

	// Lists are what "@name" stands for in Allow, Deny, TrustedProxies and conditions.
	Lists map[string]List

	// Customers gives requests their values by API key.
	Customers Customers

	// Allow lists addresses and CIDRs that no rule limits, and Deny those that
	// always get 403. Where both hold an address the longer prefix wins, and a
	// tie denies.
	Allow, Deny []string

	// TrustedProxies lists the peers whose ClientHeader is believed: addresses,
	// CIDRs, or the words "loopback" and "private".
	TrustedProxies []string
	// ClientHeader is the one header in which trusted proxies name the client.
	// The default is X-Forwarded-For.
	ClientHeader string
	// IPv6Prefix is how many leading bits make IPv6 addresses one client.
	// The default is 64.
	IPv6Prefix int

	// Headers selects the rate limit fields that responses carry.
	Headers HeaderStyle
	// CORSOrigins lists the origins whose scripts may read a refusal, such as
	// "https://app.example.com", or "*" for any, without credentials.
	CORSOrigins []string

	// HTML replaces the page that a refused browser gets. In it {{wait}}, {{seconds}},
	// {{rule}}, {{status}}, {{title}} and {{message}} stand for escaped text.
	HTML string

	// OnFailure is what happens while a shared Store is out of reach.
	OnFailure FailureMode

	// Reload leaves the fields below as New set them.

	// Store is where to count. The limiter closes it. The default is memory.
	Store store.Store
	// MaxMemory bounds the default store, in bytes. The default is 256 MB.
	MaxMemory int64

	// ListFolder keeps the last good copy of each of Lists. The default is "weir"
	// in the user's state folder.
	ListFolder string

	// Skip exempts a request from the middleware, lists and bans included.
	Skip func(*http.Request) bool
	// OnRefuse writes the middleware's refusals. The headers are already set,
	// except for Content-Type, and the status is the refusal's unless it writes another.
	// Challenges do not go through it.
	OnRefuse func(http.ResponseWriter, *http.Request, Decision)
	// OnEvent hears of every decision, on the goroutine that asked for it.
	OnEvent func(Event)
	// Logger gets bans and a sample of refusals. The default is slog.Default().
	Logger *slog.Logger
}

// HeaderStyle selects the rate limit fields of a response.
type HeaderStyle string

// The header styles. Retry-After is sent under all of them.
const (
	HeadersStandard HeaderStyle = "standard" // RateLimit and RateLimit-Policy; the default
	HeadersLegacy   HeaderStyle = "legacy"   // X-RateLimit-Limit, -Remaining and -Reset
	HeadersBoth     HeaderStyle = "both"
	HeadersNone     HeaderStyle = "none"
)

// FailureMode says how to decide while a shared store is out of reach.
type FailureMode string

// The failure modes, from the most lenient to the strictest.
const (
	FailAllow FailureMode = "allow" // admit without counting
	FailLocal FailureMode = "local" // count in this process's memory; the default
	FailDeny  FailureMode = "deny"  // refuse with 503
)

// ConfigError is a fault in a Config or a Rule.
type ConfigError struct {
	// Path locates the fault by the rules file's names, such as
	// "rules[2].ban[0]" or "client.trusted_proxies[1]".
	Path string
	// Rule is the name of the faulty rule, if there is one.
	Rule string
	// Problem says what is wrong and how to mend it.
	Problem string
}

func (e *ConfigError) Error() string {
	if e.Rule != "" {
		return fmt.Sprintf("%s (rule %q): %s", e.Path, e.Rule, e.Problem)
	}
	return e.Path + ": " + e.Problem
}

func faultAt(path, format string, args ...any) *ConfigError {
	return &ConfigError{Path: path, Problem: fmt.Sprintf(format, args...)}
}

// Validate returns the first fault in c as a [*ConfigError], or nil. It reads no file.
func (c Config) Validate() error {
	_, _, err := compilePolicy(c, nil, slog.Default())
	return err
}
