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
	//go:embed lua/queries.lua
	queriesSource string
	//go:embed lua/change.lua
	changeSource string
	//go:embed lua/rehearse.lua
	rehearseSource string

	decideScript = rueidis.NewLuaScript(strings.Replace(decideSource, "-- include counters.lua and queries.lua", countersSource+queriesSource, 1))
	changeScript = rueidis.NewLuaScript(changeSource)
)
