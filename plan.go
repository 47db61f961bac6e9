package weir

import (
	"slices"
	"sync/atomic"
)

// planCache keeps the compiled rates of the plans that a rule saw lately, so
// that a decision under a plan allocates nothing either.
type planCache [64]atomic.Pointer[compiledPlan]

type compiledPlan struct {
	rates  []Rate
	limits *limitSet
}

func (c *planCache) compile(r *rule, rates []Rate) (*limitSet, *ConfigError) {
	var hash uint64
	for _, rate := range rates {
		hash = (hash + uint64(rate.Count) + uint64(rate.Window)<<7) * 0x9e3779b97f4a7c15
	}
	entry := &c[hash>>58]
	if plan := entry.Load(); plan != nil && slices.Equal(plan.rates, rates) {
		return plan.limits, nil
	}
	limits, fault := r.compileLimits(rates)
	if fault == nil {
		entry.Store(&compiledPlan{slices.Clone(rates), limits})
	}
	return limits, fault
}
