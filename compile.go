package weir

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weirlimit/weir/internal/duration"
	"github.com/weirlimit/weir/internal/route"
	"github.com/weirlimit/weir/store"
)

const (
	maxNameBytes = 128
	maxRates     = 16

	defaultForget = 24 * time.Hour
	defaultQueue  = 256
	defaultWait   = 10 * time.Second
)

var defaultRate = Rate{10, 10 * time.Second}

// rule is a Rule, with its defaults filled in, made ready for requests.
type rule struct {
	Rule
	match, except, countMatch []*route.Pattern
	when, unless              []condition
	key                       []keyPart
	limits                    *limitSet
	plans                     *planCache
	shortcut                  *shortcut
	refusals                  refusals

	refusalLog, faultLog sampler
}

// limitSet is a rule's rates, or a plan's, as the store and the headers take them.
type limitSet struct {
	limits []store.Limit
	// maxCost is the largest cost that can ever fit.
	maxCost int64
	// names and policies are each limit's name and RateLimit-Policy item.
	names, policies []string
}

// compileRule checks a rule. The path of a fault starts at the rule's field.
func compileRule(spec Rule, forRoute bool) (*rule, *ConfigError) {
	r := &rule{Rule: spec.clone()}
	if len(r.Limit) == 0 && r.Concurrency == (Concurrency{}) && (forRoute || len(r.Match) > 0) {
		r.Limit = []Rate{defaultRate}
	}
	steps := []func() *ConfigError{
		r.checkName, r.compileScope, func() *ConfigError { return r.compileKey(forRoute) },
		r.checkConcurrency, r.compileLimit, r.checkCount, r.checkBan, r.compileResponse,
		func() *ConfigError { return checkFailureMode("on_failure", r.OnFailure) },
	}
	for _, step := range steps {
		if fault := step(); fault != nil {
			fault.Rule = r.Name[:min(len(r.Name), maxNameBytes)]
			return nil, fault
		}
	}
	if forRoute && r.Direct {
		return nil, &ConfigError{"direct", r.Name, "a direct rule matches no request, so it cannot guard a route; put it in Config.Rules"}
	}
	r.shortcut = newShortcut(r)
	return r, nil
}

func (r *rule) checkName() *ConfigError {
	switch {
	case strings.TrimSpace(r.Name) == "":
		return faultAt("name", "the rule has no name; give it one, like name: login")
	case len(r.Name) > maxNameBytes:
		return faultAt("name", "the name is over %d bytes; shorten it", maxNameBytes)
	case !utf8.ValidString(r.Name) || strings.ContainsFunc(r.Name, isUnprintable):
		return faultAt("name", "the name has a character that cannot be printed; remove it")
	}
	return nil
}

// isUnprintable spares the joiners that emoji and some scripts are written with.
func isUnprintable(c rune) bool { return !unicode.In(c, unicode.Join_Control) && !unicode.IsGraphic(c) }

func (r *rule) compileScope() *ConfigError {
	if r.Direct && len(r.Match)+len(r.Except)+len(r.Count.Match) > 0 {
		return faultAt("direct", "a direct rule matches no request; remove direct, or remove match, except and count.match")
	}
	return cmp.Or(
		compilePatterns(&r.match, "match", r.Match),
		compilePatterns(&r.except, "except", r.Except),
		compilePatterns(&r.countMatch, "count.match", r.Count.Match),
		compileConditions(&r.when, "when", r.When),
		compileConditions(&r.unless, "unless", r.Unless),
	)
}

func compilePatterns(into *[]*route.Pattern, path string, texts []string) *ConfigError {
	for i, text := range texts {
		pattern, err := route.Parse(text)
		if err != nil {
			return faultAt(itemPath(path, i), "%v", err)
		}
		*into = append(*into, pattern)
	}
	return nil
}

func (r *rule) checkConcurrency() *ConfigError {
	c := &r.Concurrency
	switch {
	case *c == Concurrency{}:
		return nil
	case c.Max < 1 || c.Max > store.MaxCount:
		return faultAt("concurrency.max", "concurrency needs a max of at least 1, like {max: 8}")
	case c.Queue < 0 || c.Queue > store.MaxCount:
		return faultAt("concurrency.queue", "%d is not a length of queue; write how many may wait, or leave it out", c.Queue)
	case c.Wait < 0 || c.Wait > store.MaxDuration:
		return faultAt("concurrency.wait", "the wait must be a positive length of time, like 2s")
	case r.Direct:
		return faultAt("concurrency", "a direct rule never sees a request end, so it cannot count those in flight; remove direct or concurrency")
	case c.Queue > 0 || c.Wait > 0:
		c.Queue, c.Wait = cmp.Or(c.Queue, defaultQueue), cmp.Or(c.Wait, defaultWait)
	}
	return nil
}

var algorithms = map[Algorithm]store.Algorithm{Sliding: store.Sliding, Fixed: store.Fixed, Bucket: store.Bucket}

func (r *rule) compileLimit() *ConfigError {
	if len(r.Limit) == 0 {
		if r.Concurrency.Max == 0 {
			return faultAt("limit", "the rule has no limit; add one, like limit: 10/10s")
		}
		if field := r.fieldThatNeedsLimit(); field != "" && r.Plan == nil {
			return faultAt(field, "%s does nothing without a limit; add one, like limit: 10/10s, or remove %[1]s", field)
		}
	}
	r.Algorithm, r.Cost = cmp.Or(r.Algorithm, Sliding), cmp.Or(r.Cost, 1)
	switch _, known := algorithms[r.Algorithm]; {
	case !known:
		return faultAt("algorithm", "%.40q is not an algorithm; write sliding, fixed or bucket", r.Algorithm)
	case r.Burst != 0 && r.Algorithm != Bucket:
		return faultAt("burst", "only a bucket has a burst; add algorithm: bucket, or remove burst")
	case r.Burst < 0 || r.Burst > store.MaxCount:
		return faultAt("burst", "the burst must be from 1 to %d", store.MaxCount)
	case r.Cost < 0:
		return faultAt("cost", "the cost must be at least 1")
	}
	var fault *ConfigError
	if r.limits, fault = r.compileLimits(r.Limit); r.Plan != nil {
		r.plans = new(planCache)
	}
	return fault
}

func (r *rule) fieldThatNeedsLimit() string {
	switch {
	case len(r.Ban) > 0:
		return "ban"
	case len(r.Count.Match)+len(r.Count.Status) > 0:
		return "count"
	case r.Burst != 0:
		return "burst"
	case r.Cost > 1:
		return "cost"
	case r.Algorithm != "" && r.Algorithm != Sliding:
		return "algorithm"
	}
	return ""
}

func (r *rule) compileLimits(rates []Rate) (*limitSet, *ConfigError) {
	if len(rates) > maxRates {
		return nil, faultAt("limit", "a rule takes at most %d rates; split it", maxRates)
	}
	set := &limitSet{maxCost: store.MaxCount}
	for i, rate := range rates {
		if err := rate.validate(); err != nil {
			return nil, faultAt(itemPath("limit", i), "%v", err)
		}
		limit := store.Limit{Algorithm: algorithms[r.Algorithm], Count: int64(rate.Count), Burst: int64(rate.Count), Window: rate.Window.Truncate(time.Microsecond)}
		if slices.ContainsFunc(set.limits, func(earlier store.Limit) bool { return earlier.Window == limit.Window }) {
			return nil, faultAt(itemPath("limit", i), "two rates have the window %s; keep the one that you mean", duration.Format(limit.Window))
		}
		if r.Burst > 0 && !slices.ContainsFunc(rates, func(other Rate) bool { return other.Window < rate.Window }) {
			limit.Burst = int64(r.Burst)
			if float64(limit.Burst)/float64(limit.Count)*float64(limit.Window) > float64(store.MaxDuration) {
				return nil, faultAt("burst", "a burst of %d at %s would take over ten years to refill; lower it", r.Burst, rate)
			}
		}
		name := r.Name
		if len(rates) > 1 {
			name += "-" + duration.Format(limit.Window)
		}
		name = quoteFieldString(name)
		set.limits, set.maxCost = append(set.limits, limit), min(set.maxCost, limit.Burst)
		set.names, set.policies = append(set.names, name), append(set.policies, policyItem(name, limit))
	}
	if int64(r.Cost) > set.maxCost {
		return nil, faultAt("cost", "a cost of %d can never fit in a limit of %d; lower the cost or raise the limit", r.Cost, set.maxCost)
	}
	return set, nil
}

func (r *rule) checkCount() *ConfigError {
	for i, status := range r.Count.Status {
		if status < 100 || status > 599 {
			return faultAt(itemPath("count.status", i), "%d is not an HTTP status; write a code from 100 to 599, like 401", status)
		}
	}
	return nil
}

func (r *rule) checkBan() *ConfigError {
	if len(r.Ban) == 0 {
		if r.Forget != 0 {
			return faultAt("forget", "there is no ban to forget; add one, like ban: 10m, or remove forget")
		}
		return nil
	}
	const mend = "must be from 1ms to 10y, like 100s"
	for i, length := range r.Ban {
		if length < store.MinWindow || length > store.MaxDuration {
			return faultAt(itemPath("ban", i), "a ban "+mend)
		}
	}
	if r.Forget = cmp.Or(r.Forget, defaultForget); r.Forget < store.MinWindow || r.Forget > store.MaxDuration {
		return faultAt("forget", "forget "+mend)
	}
	if !slices.ContainsFunc(r.key, keyPart.tellsClientsApart) {
		return faultAt("ban", "with the key %s a ban would ban everyone; add ip to the key, or remove ban", strings.Join(r.Key, ", "))
	}
	return nil
}

// clone returns a copy that shares no memory with r.
func (r Rule) clone() Rule {
	for _, list := range []*[]string{&r.Match, &r.Except, &r.Key, &r.Count.Match} {
		*list = append([]string(nil), *list...)
	}
	r.Limit, r.Ban = append([]Rate(nil), r.Limit...), append([]time.Duration(nil), r.Ban...)
	r.Count.Status = append([]int(nil), r.Count.Status...)
	for _, list := range []*[]Condition{&r.When, &r.Unless} {
		*list = append([]Condition(nil), *list...)
		for i, c := range *list {
			(*list)[i] = Condition{slices.Clone(c.IP), maps.Clone(c.Header), maps.Clone(c.Query), maps.Clone(c.Cookie), maps.Clone(c.Value)}
		}
	}
	return r
}

// sameAs reports whether two rules have the same settings. Functions cannot be
// compared, so only their presence counts.
func (r *rule) sameAs(other *rule) bool {
	settings := func(r Rule) (Rule, [3]bool) {
		present := [3]bool{r.KeyFunc != nil, r.Skip != nil, r.Plan != nil}
		r.KeyFunc, r.Skip, r.Plan = nil, nil, nil
		return r, present
	}
	a, aFuncs := settings(r.Rule)
	b, bFuncs := settings(other.Rule)
	return aFuncs == bFuncs && reflect.DeepEqual(a, b)
}
