// Weir limits the rate of HTTP requests. Run "weir --help" for its commands.
package main

import (
	"os"

	"github.com/weirlimit/weir/internal/cli"
)

func main() { os.Exit(cli.Main()) }
