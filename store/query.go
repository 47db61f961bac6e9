package store

import (
	"net/netip"
	"time"
)

// Bounds on a query. They keep every value exact in a float64, the only
// number that Redis's Lua has.
const (
	MaxCount    = 2_000_000_000
	MinWindow   = time.Millisecond
	MaxDuration = 3660 * 24 * time.Hour // of a window, a ban, Forget or a bucket's refill
)

// Algorithm is a way of counting.
type Algorithm uint8

// The algorithms. Package internal/algorithm defines them.
const (
	Sliding Algorithm = iota
	Fixed
	Bucket
)

// Limit is one rate. A key has one counter for each Algorithm and Window;
// Count and Burst apply to whatever that counter already holds.
type Limit struct {
	Algorithm Algorithm
	Count     int64
	Burst     int64         // what fits at once: Count, unless a Bucket says otherwise
	Window    time.Duration // whole microseconds
}

// Query is one decision. It is admitted if every check that is not a shadow
// has the verdict Admitted. Only then is a Charge check charged, and a shadow
// one only if its own verdict is Admitted too.
type Query struct {
	Checks []Check // no two with the same Key

	// Fallback lets a shared store that is out of reach decide from memory.
	Fallback bool
	// Offline says not to wait for a shared store, but to decide as in an
	// outage. It is for a request that has waited for the store in vain already.
	Offline bool

	// Set by the store.
	Now      int64 // its clock, in microseconds since 1970
	Degraded bool  // decided from memory under Fallback
}

// Mode says what a check does to its counters.
type Mode uint8

const (
	// Charge uses Cost if the query is admitted.
	Charge Mode = iota
	// Peek is judged like Charge, and can start a ban, but uses nothing.
	Peek
	// Record uses Cost, or all that remains if that is less, from each limit,
	// whatever the other checks say. It ignores bans and is always Admitted.
	Record
	// Look is judged like Peek and sees a ban in force, but changes nothing:
	// where Peek would start a ban, it is Limited. A shared store is asked each time.
	Look
)

// Check is what one rule asks about one key.
type Check struct {
	Key    Key
	Limits []Limit // of distinct windows; with none, only a ban can refuse
	Cost   int64   // from 1 to the smallest Burst
	Mode   Mode

	// Reserved is what requests still in flight may yet use.
	Reserved int64
	// Preflight selects a second set of counters under the same key.
	Preflight bool
	// Shadow keeps the verdict from affecting other checks. A ban that a shadow
	// check started does not exist for a check that is no shadow.
	Shadow bool

	// Bans holds the length of a first, second and later ban; the last repeats.
	// If it is empty the check neither starts a ban nor looks for one.
	// A ban lasts at least until the limits would admit Cost.
	Bans []time.Duration
	// Forget is how long after a ban's end its offences are remembered.
	Forget time.Duration
	// Client is kept with a ban that this check starts. It may be zero.
	Client netip.Prefix

	// Usage has one element for each limit. The store fills it in, and Result.
	Usage  []Usage
	Result Result
}

// Verdict is a check's own outcome, whatever the other checks say.
type Verdict uint8

const (
	// Admitted means that Cost and Reserved fit in every limit.
	Admitted Verdict = iota
	// Crowded means that Cost fits, but not with Reserved. It starts no ban.
	Crowded
	// Limited means that Cost does not fit in some limit, and no ban starts.
	Limited
	// Banned means that a ban is in force, perhaps since this check.
	Banned
)

// Result is a store's answer to a check.
type Result struct {
	Verdict Verdict
	// NewBan reports that this check started the ban.
	NewBan bool
	// Offence numbers the ban, from 1, if the verdict is Banned.
	Offence int32
	// Wait is the time until the ban is over and Cost fits in every limit. It
	// is zero unless the verdict is Limited or Banned.
	Wait time.Duration
}

// Usage is the state of one counter after the decision, bans aside.
type Usage struct {
	Remaining int64
	Reset     time.Duration // until Remaining next rises; zero if nothing is used
}
