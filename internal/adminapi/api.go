// Package adminapi holds the admin API's JSON, which docs/admin.md describes,
// and a client for it.
package adminapi

import "time"

// VersionHeader marks the admin API's answers, so that a client that was given
// the application's port does not take its 200 for success.
const VersionHeader = "Weir-Admin-Version"

// Ban is a ban in force.
type Ban struct {
	Manual bool `json:"manual"`
	// Address is what a manual ban covers, or where an earned one came from.
	Address     string    `json:"address,omitempty"`
	Rule        string    `json:"rule,omitempty"`
	Key         string    `json:"key,omitempty"`
	Offence     int       `json:"offence,omitempty"`
	Until       time.Time `json:"until"`
	SecondsLeft int64     `json:"seconds_left"`
}

// BanPage is part of a listing.
type BanPage struct {
	Bans []Ban  `json:"bans"`
	Next string `json:"next,omitempty"`
}

// BanRequest asks for a manual ban.
type BanRequest struct {
	Address string `json:"address"`
	For     string `json:"for"`
}

// BanResult answers a BanRequest.
type BanResult struct {
	Ban
	Warning string `json:"warning,omitempty"`
}

// UnbanResult lists the bans that were lifted.
type UnbanResult struct {
	Lifted []Ban `json:"lifted"`
}

// Status is where a client stands.
type Status struct {
	Address  string    `json:"address"`
	Allowed  bool      `json:"allow_listed"`
	Denied   bool      `json:"deny_listed"`
	Bans     []Ban     `json:"bans"`
	Counters []Counter `json:"counters"`
}

// Counter is a client's use of one rate.
type Counter struct {
	Rule         string `json:"rule"`
	Limit        string `json:"limit"`
	Shadow       bool   `json:"shadow"`
	Remaining    int    `json:"remaining"`
	ResetSeconds int64  `json:"reset_seconds"`
}

// Problem is the body of an error, as in RFC 9457.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}
