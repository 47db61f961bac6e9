package support

import (
	"context"
	"net/netip"
	"slices"

	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/store"
)

// Shut is why a client's requests are refused outright.
type Shut uint8

// The reasons, of which the last that holds is given.
const (
	Open Shut = iota
	// KeyBanned is for a client that has lately sent a key which is banned.
	KeyBanned
	Banned
	Denied
)

// Shuts says which clients are shut out. It lists no bans, so it is cheap, and
// tells the truth about this instance while a shared store is out of reach.
func (d *Desk) Shuts(ctx context.Context, clients []netip.Prefix) (map[netip.Prefix]Shut, error) {
	shuts, sightings, blank := map[netip.Prefix]Shut{}, d.seen(Wanted{Clients: clients}), *d.newFinding()
	banner, bansKeys := d.Engine.Store().(store.KeyBanner)
	blank.rules = slices.DeleteFunc(blank.rules, func(rule *policy.Rule) bool {
		return rule.Shadow || len(rule.Bans) == 0 && (!bansKeys || !banner.BansKeys(rule.Name))
	})
	// Clients can share a key, which one query must not have twice.
	var keys []Key
	holders := map[store.Target][]netip.Prefix{}
	for _, client := range clients {
		switch allowed, denied := blank.policy.Listed(client.Addr()); {
		case denied:
			shuts[client] = Denied
		case d.manualBan(client.Addr()) > 0:
			shuts[client] = Banned
		case !allowed:
			f := blank
			f.addAddress(client.Addr(), client)
			f.addSightings(slices.DeleteFunc(slices.Clone(sightings), func(s Sighting) bool { return s.Client != client }))
			for _, key := range f.Keys {
				if holders[key.target()] = append(holders[key.target()], client); len(holders[key.target()]) == 1 {
					keys = append(keys, key)
				}
			}
		}
	}
	if _, err := d.ask(ctx, keys); err != nil {
		return nil, err
	}
	for _, key := range slices.DeleteFunc(keys, func(key Key) bool { return !key.Banned }) {
		shut := KeyBanned
		if key.Own || !key.Key.OnlyNamed() {
			shut = Banned
		}
		for _, client := range holders[key.target()] {
			shuts[client] = max(shuts[client], shut)
		}
	}
	return shuts, nil
}
