package weir_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/weirlimit/weir"

// layers runs from the top down, as in docs/architecture.md. A name covers the
// packages below it, and a package that is not named is at the bottom, with the stores.
var layers = [][]string{
	{"/cmd", "/examples"},
	{"/internal/cli"},
	{"/admin", "/config", "/internal/replay"},
	{"/internal/serve"},
	{""},
	{"/internal/respond", "/internal/support"},
	{"/internal/engine"},
	{"/internal/policy"},
}

func layerOf(path string) int {
	name := strings.TrimPrefix(path, module)
	for i, layer := range layers {
		if slices.ContainsFunc(layer, func(top string) bool { return name == top || top != "" && strings.HasPrefix(name, top+"/") }) {
			return i
		}
	}
	return len(layers)
}

func goList(t *testing.T, args ...string) string {
	t.Helper()
	return string(must(exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()))
}

func TestImportsPointDown(t *testing.T) {
	t.Parallel()
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")) {
		importer, deps, _ := strings.Cut(line, " ")
		for dep := range strings.FieldsSeq(deps) {
			upward := strings.HasPrefix(dep, module) && layerOf(dep) < layerOf(importer)
			if upward || dep == "net/http" && strings.HasPrefix(importer, module+"/internal/engine") {
				t.Errorf("%s depends on %s", importer, dep)
			}
		}
	}
}

func TestRootPackageLinksNoHeavyLibrary(t *testing.T) {
	t.Parallel()
	for linked := range strings.FieldsSeq(goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".")) {
		if linked != module && linked != "golang.org/x/text" {
			t.Errorf("the root package links %s", linked)
		}
	}
}
