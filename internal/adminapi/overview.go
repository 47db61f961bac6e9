package adminapi

import "time"

// Overview is what the dashboard shows, bans aside. Its counts are those of
// one instance, over the window that was asked for.
type Overview struct {
	Instance      string `json:"instance"`
	UptimeSeconds int64  `json:"uptime_seconds"`
	WindowSeconds int64  `json:"window_seconds"`
	// EverDecided is false until the first decision.
	EverDecided bool `json:"ever_decided"`

	Decisions Counts  `json:"decisions"`
	PerSecond Series  `json:"per_second"`
	Latency   Latency `json:"latency"`
	Rules     []Rule  `json:"rules"`
	Clients   Ranking `json:"clients"`
	Paths     Ranking `json:"paths"`
	// Estimated reports that the counts of Clients and Paths are not exact.
	Estimated bool `json:"estimated"`

	Store  Store   `json:"store"`
	Reload *Reload `json:"reload,omitempty"`
	// SampleTraffic is absent unless the demo is running.
	SampleTraffic *bool `json:"sample_traffic,omitempty"`
}

// Counts groups the outcomes: Banned is banned or denied, and Refused is every
// other refusal.
type Counts struct {
	Admitted uint64 `json:"admitted"`
	Refused  uint64 `json:"refused"`
	Banned   uint64 `json:"banned"`
}

// Series has Counts for each second, oldest first.
type Series struct {
	Admitted []uint64 `json:"admitted"`
	Refused  []uint64 `json:"refused"`
	Banned   []uint64 `json:"banned"`
}

// Latency is in seconds, and zero if nothing was timed.
type Latency struct {
	Median      float64 `json:"median"`
	P99         float64 `json:"p99"`
	StoreMedian float64 `json:"store_median"`
	StoreP99    float64 `json:"store_p99"`
}

// Rule is a rule in brief, and its verdicts. It leaves out the conditions,
// which may hold secrets.
type Rule struct {
	Name        string   `json:"name"`
	Shadow      bool     `json:"shadow"`
	Direct      bool     `json:"direct"`
	Conditional bool     `json:"conditional"`
	Match       []string `json:"match,omitempty"`
	Key         []string `json:"key,omitempty"`
	Limit       []string `json:"limit,omitempty"`
	Ban         []string `json:"ban,omitempty"`
	CountStatus []int    `json:"count_status,omitempty"`
	Concurrency int      `json:"concurrency,omitempty"`
	Counts
}

// Ranking is the top of a table, in three orders.
type Ranking struct {
	Busiest      []Row `json:"busiest"`
	MostRefused  []Row `json:"most_refused"`
	MostShadowed []Row `json:"most_shadowed"`
}

// Row is a path, an address, or the key of a client that gave no address.
type Row struct {
	Path    string `json:"path,omitempty"`
	Address string `json:"address,omitempty"`
	Rule    string `json:"rule,omitempty"`
	Key     string `json:"key,omitempty"`
	// BannedByHand reports a manual ban on the address.
	BannedByHand bool `json:"banned_by_hand,omitempty"`

	Requests uint64 `json:"requests"`
	Refused  uint64 `json:"refused"`
	// Banned are those of Refused that met a ban or the deny list.
	Banned uint64 `json:"banned"`
	// Shadowed were admitted, though a shadow rule would have refused them.
	Shadowed uint64 `json:"shadowed"`
}

// Store is the store's health.
type Store struct {
	Kind      string `json:"kind"`
	Shared    bool   `json:"shared"`
	Degraded  bool   `json:"degraded"`
	Bans      int    `json:"bans"`
	Counters  int    `json:"counters"`
	Bytes     int64  `json:"bytes"`
	MaxBytes  int64  `json:"max_bytes"`
	Evictions uint64 `json:"evictions"`
	// BanFile is where bans are saved, and BanFileError why they are not.
	BanFile      string `json:"ban_file,omitempty"`
	BanFileError string `json:"ban_file_error,omitempty"`
}

// Reload is the latest attempt to load new rules.
type Reload struct {
	Time         time.Time `json:"time"`
	Error        string    `json:"error,omitempty"`
	NeedsRestart []string  `json:"needs_restart,omitempty"`
}

// SampleTraffic turns the demo's made-up clients on or off.
type SampleTraffic struct {
	Playing bool `json:"playing"`
}
