package replay

import (
	"time"

	"github.com/weirlimit/weir/internal/replay/accesslog"
	"github.com/weirlimit/weir/internal/replay/survey"
)

// Report is the outcome of a replay, and the document that --json prints.
// Text from the log has been made printable.
type Report struct {
	// Requests is the lines that gave a client, a time and a request.
	Requests int `json:"requests"`
	Clients  int `json:"clients"`
	// Totals is what the rules would have done as they are written, so shadow
	// rules have no part in it.
	Totals
	// Denied is the part of Refused that the deny list accounts for.
	Denied  int `json:"denied"`
	Skipped int `json:"skipped"`
	// OutOfOrder is the part of Requests that came too far out of order to be judged.
	OutOfOrder int `json:"out_of_order"`
	// IfEnforced is the totals with every shadow rule enforced, if any was replayed.
	IfEnforced *Totals `json:"if_enforced,omitempty"`

	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Files []string  `json:"files"`

	// Survey is set if there was no rules file. Rules are then those that it proposes.
	Survey *survey.Survey `json:"survey,omitempty"`

	Rules           []RuleReport       `json:"rules"`
	Notes           []string           `json:"notes,omitempty"`
	SkippedLines    []accesslog.Sample `json:"skipped_lines,omitempty"`
	OutOfOrderLines []accesslog.Sample `json:"out_of_order_lines,omitempty"`
	Timeline        Timeline           `json:"timeline"`
}

// Totals counts refusals. A request that several rules refuse counts once.
type Totals struct {
	Refused        int `json:"refused"`
	ClientsRefused int `json:"clients_refused"`
	Bans           int `json:"bans"`
	// Challenged is the part of Refused that got a challenge. Who would have
	// passed it, and been served from then on, a log cannot show.
	Challenged int `json:"challenged,omitempty"`
	// Delayed is the admitted requests that would have waited. No rule has it by itself.
	Delayed int `json:"delayed,omitempty"`
}

// RuleReport is one rule's part of a report.
type RuleReport struct {
	Name       string `json:"name"`
	Settings   string `json:"settings"`
	Shadow     bool   `json:"shadow"`
	Replayable bool   `json:"replayable"`
	// Reason says why the rule, or the requests in Unjudged, could not be replayed.
	Reason string `json:"reason,omitempty"`
	// Figures is nil if the rule is not replayable.
	*Figures
}

// Figures is what a rule said. For a shadow rule it is what it would have refused.
type Figures struct {
	Matched int `json:"matched"`
	Clients int `json:"clients"`
	Totals
	// CrawlersRefused is the part of ClientsRefused that seem to be crawlers.
	CrawlersRefused int `json:"crawlers_refused"`
	// Estimated is the requests that kept the rule's cost, since the log lacks their real one.
	Estimated int `json:"estimated,omitempty"`
	// Remarks say more of whom the rule refused, and of what a log cannot show.
	Remarks []string `json:"remarks,omitempty"`
	// Unjudged is the requests whose lines lack something that the rule needs.
	Unjudged int `json:"unjudged"`
	// Peaks has one element for each rate, and one for concurrency.
	Peaks      []Peaks         `json:"peaks"`
	TopClients []RefusedClient `json:"top_clients"`
}

// Peaks is the distribution of the most that each client used at once, had
// nothing been refused.
type Peaks struct {
	// Window is the rate's, or empty for requests in flight.
	Window string `json:"window,omitempty"`
	// Limit is the rate's count, or concurrency's max.
	Limit int64 `json:"limit"`
	// Of is "client", or "key" for a rule whose key has no address in it.
	Of    string `json:"of"`
	Count int    `json:"count"`

	Median int64 `json:"median"`
	P99    int64 `json:"p99"`
	P999   int64 `json:"p99_9"`
	Max    int64 `json:"max"`

	// Spare99 and Spare999 are the smallest counts at which the rate would have
	// refused nothing to 99% and 99.9% of them. They are zero for requests in
	// flight, and where a bucket's burst is too small for any count to do.
	Spare99  int64 `json:"count_to_spare_99,omitempty"`
	Spare999 int64 `json:"count_to_spare_99_9,omitempty"`

	Histogram []Bin `json:"histogram"`

	// WithoutCrawlers is the same for the clients that do not seem to be crawlers,
	// if some do and some do not.
	WithoutCrawlers *Peaks `json:"without_crawlers,omitempty"`
}

// Bin counts the clients or keys whose peak is in a range, ends included.
type Bin struct {
	From  int64 `json:"from"`
	To    int64 `json:"to"`
	Count int   `json:"count"`
}

// RefusedClient is a client under one rule. Its agent and path are the
// commonest among its refused requests.
type RefusedClient struct {
	Client    string `json:"client"`
	Requests  int    `json:"requests"`
	Refused   int    `json:"refused"`
	Bans      int    `json:"bans"`
	UserAgent string `json:"user_agent"`
	TopPath   string `json:"top_path"`
	// Bot is the one that UserAgent names, if any.
	Bot string `json:"bot,omitempty"`
}

// Timeline counts requests in equal steps of time.
type Timeline struct {
	Start             time.Time `json:"start"`
	StepSeconds       int64     `json:"step_seconds"`
	Requests          []int     `json:"requests"`
	Refused           []int     `json:"refused"`
	RefusedIfEnforced []int     `json:"refused_if_enforced,omitempty"`
	// Outside is the few requests whose times are too far from the rest to be shown.
	Outside int `json:"outside"`
}
