package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by the linker in the builds of make dist.
var version string

type versionCmd struct{}

func (versionCmd) Run(con *console) error {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = new(debug.BuildInfo)
	}
	_, err := fmt.Fprintln(con.stdout, describeBuild(build))
	return err
}

func describeBuild(build *debug.BuildInfo) string {
	settings := map[string]string{}
	for _, setting := range build.Settings {
		settings[setting.Key] = setting.Value
	}
	text := fmt.Sprintf("weir %s %s %s/%s", cmp.Or(version, build.Main.Version, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	if revision := settings["vcs.revision"]; revision != "" {
		text += fmt.Sprintf(", commit %.12s of %s", revision, settings["vcs.time"])
	}
	if settings["vcs.modified"] == "true" {
		text += " with changes"
	}
	return text
}
