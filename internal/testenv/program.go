// Package testenv gives tests real programs to talk to: it finds them, starts
// them on free loopback ports and stops them when the test ends.
package testenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Program returns the path of a program that scripts/programs.sh can install.
// If it is missing the test is skipped, or fails under CI=true.
func Program(t testing.TB, name string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	// Debian puts a version in some names, as in php-fpm8.2.
	for _, pattern := range []string{filepath.Join(Root(t), ".tools", "*", "bin", name), "/usr/sbin/" + name, "/usr/sbin/" + name + "[0-9]*"} {
		if paths, _ := filepath.Glob(pattern); len(paths) > 0 {
			return paths[len(paths)-1]
		}
	}
	Missing(t, name+" is not installed; `make test` gets it")
	return ""
}

// Missing skips a test that this machine cannot run, or fails it under CI=true.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Root returns the top folder of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	if rootErr != nil {
		t.Fatal(rootErr)
	}
	return root
}

// These are found before any test can change the working folder.
var root, rootErr = findRoot()

func findRoot() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testenv")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("the test is not running inside weir's source"), err)
}

// Weir returns the path of the weir binary, built from this checkout.
func Weir(t testing.TB) string {
	t.Helper()
	Root(t)
	path, err := buildWeir()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var buildWeir = sync.OnceValues(func() (string, error) {
	// Packages are tested side by side, so each has a copy of its own. It is
	// kept, since go build does not link again what is up to date.
	dir := filepath.Join(root, "bin", "test", filepath.Base(os.Args[0]))
	build := exec.Command("go", "build", "-ldflags=-w", "-o", dir+string(filepath.Separator), "./cmd/weir")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building weir: %w\n%s", err, output)
	}
	if err := dependOnSource(); err != nil {
		return "", err
	}
	return exec.LookPath(filepath.Join(dir, "weir"))
})

// dependOnSource lists the source folders, so that go test does not reuse a
// cached result after a file in them has changed.
func dependOnSource() error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "bin") {
			return filepath.SkipDir
		}
		return err
	})
}
