package weir

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/weirlimit/weir/internal/httpfield"
	"github.com/weirlimit/weir/internal/namehash"
	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/internal/route"
	"github.com/weirlimit/weir/store/memory"
)

// policy is a Config made ready for requests. It never changes, so a decision
// sees one policy from start to end.
type policy struct {
	rules       []*rule
	index       route.Index      // into rules
	named       map[string]*rule // the rules of Limit and Route too
	quickByName [256]*rule       // some of rules, by namehash.Slot

	denied       netset.Map[bool] // false for a network of the allow list
	trusted      netset.Set
	clientHeader string
	ipv6Prefix   int

	standardFields, legacyFields bool
	corsOrigins                  []string
	onFailure                    FailureMode
}

func compilePolicy(cfg Config) (*policy, error) {
	p := &policy{named: make(map[string]*rule, len(cfg.Rules))}
	for _, step := range []func(*Config) *ConfigError{p.setStore, p.setClient, p.setLists, p.setResponses, p.setRules} {
		if fault := step(&cfg); fault != nil {
			return nil, fault
		}
	}
	return p, nil
}

func (p *policy) setStore(cfg *Config) *ConfigError {
	if cfg.MaxMemory != 0 && cfg.MaxMemory < memory.MinMaxBytes {
		return faultAt("store.max_memory", "%d bytes is too little; give it at least 64KB", cfg.MaxMemory)
	}
	p.onFailure = cmp.Or(cfg.OnFailure, FailLocal)
	return checkFailureMode("store.on_failure", p.onFailure)
}

// failureModes runs from the most lenient to the strictest.
var failureModes = []FailureMode{FailAllow, FailLocal, FailDeny}

func checkFailureMode(path string, mode FailureMode) *ConfigError {
	if mode != "" && !slices.Contains(failureModes, mode) {
		return faultAt(path, "%.40q is not a failure mode; write local, allow or deny", mode)
	}
	return nil
}

func (p *policy) setClient(cfg *Config) *ConfigError {
	for i, entry := range cfg.TrustedProxies {
		if err := p.trusted.Add(entry); err != nil {
			return faultAt(itemPath("client.trusted_proxies", i), "%v", err)
		}
	}
	p.clientHeader = http.CanonicalHeaderKey(cmp.Or(cfg.ClientHeader, "X-Forwarded-For"))
	if !httpfield.IsToken(p.clientHeader) {
		return faultAt("client.header", "%.60q is not the name of one header; write it like X-Forwarded-For", cfg.ClientHeader)
	}
	if p.ipv6Prefix = cmp.Or(cfg.IPv6Prefix, 64); p.ipv6Prefix < 1 || p.ipv6Prefix > 128 {
		return faultAt("client.ipv6_prefix", "%d is not a prefix length; write a number from 1 to 128, usually 64 or 56", cfg.IPv6Prefix)
	}
	return nil
}

func (p *policy) setLists(cfg *Config) *ConfigError {
	add := func(name string, entries []string, denied bool) *ConfigError {
		for i, entry := range entries {
			networks, err := netset.ParseList(entry)
			if err != nil {
				return faultAt(itemPath(name, i), "%v", err)
			}
			for _, network := range networks {
				p.denied.Put(network, denied)
			}
		}
		return nil
	}
	// Deny is added last, so that it wins a tie.
	return cmp.Or(add("allow", cfg.Allow, false), add("deny", cfg.Deny, true))
}

func (p *policy) setResponses(cfg *Config) *ConfigError {
	style := cmp.Or(cfg.Headers, HeadersStandard)
	p.standardFields = style == HeadersStandard || style == HeadersBoth
	p.legacyFields = style == HeadersLegacy || style == HeadersBoth
	if !p.standardFields && !p.legacyFields && style != HeadersNone {
		return faultAt("headers", "%.40q is not a header style; write standard, legacy, both or none", style)
	}
	for i, text := range cfg.CORSOrigins {
		origin, ok := normalOrigin(text)
		if !ok {
			return faultAt(itemPath("cors_origins", i), `%.80q is not an origin; write a scheme and a host, like https://app.example.com, or "*" for any`, text)
		}
		p.corsOrigins = append(p.corsOrigins, origin)
	}
	return nil
}

// normalOrigin writes an origin as browsers send it.
func normalOrigin(text string) (string, bool) {
	text = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "/")
	if text == "*" {
		return text, true
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || text != u.Scheme+"://"+u.Host || strings.Contains(text, "*") {
		return "", false
	}
	return strings.TrimSuffix(text, map[string]string{"http": ":80", "https": ":443"}[u.Scheme]), true
}

func (p *policy) setRules(cfg *Config) *ConfigError {
	for i, spec := range cfg.Rules {
		r, fault := compileRule(spec, false)
		if fault == nil && p.named[spec.Name] != nil {
			fault = &ConfigError{"name", spec.Name, "an earlier rule has this name; give each rule its own"}
		}
		if fault != nil {
			fault.Path = itemPath("rules", i) + "." + fault.Path
			return fault
		}
		p.rules, p.named[r.Name] = append(p.rules, r), r
		if p.quickByName[namehash.Slot(r.Name)] = r; !r.Direct {
			p.index.Add(i, r.match)
		}
	}
	return nil
}

// client returns the network that addr is counted as.
func (p *policy) client(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, 32)
	}
	network, _ := addr.Prefix(p.ipv6Prefix)
	return network
}

func itemPath(list string, i int) string { return list + "[" + strconv.Itoa(i) + "]" }
