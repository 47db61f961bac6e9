package redis

import (
	_ "embed"
	"strings"

	"github.com/redis/rueidis"
)

var (
	//go:embed lua/decide.lua
	decideSource string
	//go:embed lua/counters.lua
	countersSource string
	//go:embed lua/hits.lua
	hitsSource string
	//go:embed lua/bucket.lua
	bucketSource string
	//go:embed lua/bans.lua
	bansSource string
	//go:embed lua/leases.lua
	leasesSource string
	//go:embed lua/marks.lua
	marksSource string
	//go:embed lua/queries.lua
	queriesSource string
	//go:embed lua/change.lua
	changeSource string
	//go:embed lua/move.lua
	moveSource string
	//go:embed lua/rehearse.lua
	rehearseSource string

	generalSource = countersSource + hitsSource + bucketSource + bansSource + leasesSource + marksSource + queriesSource

	decideScript = rueidis.NewLuaScript(strings.Replace(decideSource, "-- include the general code", generalSource, 1))
	moveScript   = rueidis.NewLuaScript(moveSource)
	changeScript = rueidis.NewLuaScript(changeSource)
)
