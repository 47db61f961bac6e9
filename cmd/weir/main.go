// Weir limits the rate of HTTP requests. Run "weir --help" for its commands.
package main

import (
	"os"
	_ "time/tzdata" // for rules with a timezone, where the system has no zones

	"github.com/weirlimit/weir/internal/cli"
)

func main() { os.Exit(cli.Main()) }
