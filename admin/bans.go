package admin

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weirlimit/weir/internal/adminapi"
	"github.com/weirlimit/weir/internal/duration"
	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/netset"
	"github.com/weirlimit/weir/store"
)

func (h *Handler) listBans(r *http.Request) (adminapi.BanPage, error) {
	var none adminapi.BanPage
	query, err := readQuery(r, "address", "rule", "key", "cursor", "limit")
	if err != nil {
		return none, err
	}
	size, err := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	if err != nil || size < 1 || size > adminapi.MaxPage {
		return none, badRequest("limit must be from 1 to %d", adminapi.MaxPage)
	}
	sel := store.Selector{Rule: query.Get("rule"), Key: query.Get("key")}
	if address := strings.TrimSpace(query.Get("address")); address != "" {
		if sel.Network, err = engine.Of(h.limiter).Policy().ParseClient(address); err != nil {
			return none, err
		}
	}
	// A store may return short pages, of which a reader would see only the first.
	listing := adminapi.BanPage{Bans: []adminapi.Ban{}, Next: query.Get("cursor")}
	for {
		page, err := h.limiter.Store().Bans(r.Context(), sel, listing.Next, size-len(listing.Bans))
		if err != nil {
			return none, err
		}
		listing.Bans, listing.Next = append(listing.Bans, describeBans(page.Bans, page.Now)...), page.Next
		if page.Next == "" || len(listing.Bans) >= size {
			return listing, nil
		}
	}
}

func (h *Handler) ban(r *http.Request) (adminapi.BanResult, error) {
	var result adminapi.BanResult
	request, err := readBody[adminapi.BanRequest](r)
	if err != nil {
		return result, err
	}
	if request.Address == "" || request.For == "" {
		return result, badRequest(`a ban takes an address and a length, like {"address": "203.0.113.7", "for": "1h"}`)
	}
	length, err := duration.Parse(request.For)
	if err != nil {
		return result, badRequest("%v", err)
	}
	ban, err := h.limiter.Ban(r.Context(), strings.TrimSpace(request.Address), length)
	if err != nil {
		return result, err
	}
	result.Ban = describeBan(ban, ban.Until.Add(-length))
	if _, err := h.banFile(); err != nil {
		result.Warning = "this ban will not outlive a restart: " + err.Error()
	}
	return result, nil
}

func (h *Handler) unban(r *http.Request) (adminapi.UnbanResult, error) {
	query, err := readQuery(r, "address", "rule", "key")
	if err != nil {
		return adminapi.UnbanResult{}, err
	}
	var lifted []store.Ban
	switch address, rule, key := strings.TrimSpace(query.Get("address")), query.Get("rule"), query.Get("key"); {
	case address != "" && rule == "" && key == "":
		lifted, err = h.limiter.Unban(r.Context(), address)
	case address == "" && rule != "" && key != "":
		lifted, err = h.limiter.UnbanKey(r.Context(), rule, key)
	default:
		err = badRequest("give either an address, or a rule and a key")
	}
	return adminapi.UnbanResult{Lifted: describeBans(lifted, time.Now())}, err
}

func (h *Handler) status(r *http.Request) (adminapi.Status, error) {
	query, err := readQuery(r, "address")
	if err != nil {
		return adminapi.Status{}, err
	}
	client, err := h.limiter.Status(r.Context(), strings.TrimSpace(query.Get("address")))
	if err != nil {
		return adminapi.Status{}, err
	}
	status := adminapi.Status{
		Address: netset.Format(client.Network), Allowed: client.Allowed, Denied: client.Denied,
		Bans: describeBans(client.Bans, client.Now), Counters: []adminapi.Counter{},
	}
	for _, c := range client.Counters {
		status.Counters = append(status.Counters, adminapi.Counter{
			Rule: c.Rule, Limit: c.Rate.String(), Shadow: c.Shadow, Remaining: c.Remaining, ResetSeconds: duration.Seconds(c.Reset),
		})
	}
	return status, nil
}

func describeBans(bans []store.Ban, now time.Time) []adminapi.Ban {
	described := make([]adminapi.Ban, len(bans))
	for i, ban := range bans {
		described[i] = describeBan(ban, now)
	}
	return described
}

func describeBan(ban store.Ban, now time.Time) adminapi.Ban {
	return adminapi.Ban{
		Manual: ban.Manual(), Address: netset.Format(ban.Network), Rule: ban.Rule, Key: ban.Key, Offence: ban.Offence,
		Until: ban.Until.UTC(), SecondsLeft: duration.Seconds(max(ban.Until.Sub(now), 0)),
	}
}

// banSaver is a store that keeps its bans in a file.
type banSaver interface {
	// BanFile returns the file's path, and why bans are not reaching it.
	BanFile() (string, error)
}

func (h *Handler) banFile() (string, error) {
	if saver, saves := h.limiter.Store().(banSaver); saves {
		return saver.BanFile()
	}
	return "", nil
}
