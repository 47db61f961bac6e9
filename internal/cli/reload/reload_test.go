package reload

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, path, rule string) {
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte("rules: [{name: "+rule+", limit: 1/s}]"), 0o600))
}

// watch returns a function that lets time pass, and checks what was loaded meanwhile.
func watch(t *testing.T, path string, signals chan os.Signal) (after func(time.Duration, string)) {
	loads, watcher := make(chan string, 100), Watch(path)
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	go watcher.Run(ctx, signals, func(file *config.File, err error) {
		if err != nil {
			loads <- "error"
		} else {
			loads <- file.Limiter.Rules[0].Name
		}
	})
	return func(d time.Duration, want string) {
		t.Helper()
		time.Sleep(d)
		synctest.Wait()
		got := ""
		for len(loads) > 0 {
			got += <-loads
		}
		if got != want {
			t.Errorf("loaded %q, want %q", got, want)
		}
	}
}

const settled = settleTime + pollInterval

func TestFileLoadsOnceItHasSettled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, signals := filepath.Join(t.TempDir(), "weir.yaml"), make(chan os.Signal)
		save(t, path, "a")
		after := watch(t, path, signals)
		after(time.Minute, "")

		// Each has the same size, and may have the same time.
		for _, rule := range []string{"b", "c", "d"} {
			save(t, path, rule)
			after(settleTime, "")
		}
		after(pollInterval, "d")

		// An editor that moves the old file away first.
		must(t, os.Rename(path, path+"~"))
		after(settleTime/2, "")
		save(t, path, "e")
		after(settled, "e")

		save(t, path, "[")
		after(time.Minute, "error")
		must(t, os.Remove(path))
		after(time.Minute, "error")
		save(t, path, "e")
		after(settled, "e")

		save(t, path, "f")
		signals <- syscall.SIGHUP
		after(0, "f")
		after(time.Minute, "")
		signals <- syscall.SIGHUP
		after(0, "f")
	})
}

func TestKubernetesSwapsALink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Chdir(t.TempDir())
		save(t, "..1/weir.yaml", "a")
		if err := os.Symlink("..1", "..data"); err != nil {
			t.Skip(err)
		}
		must(t, os.Symlink("..data/weir.yaml", "weir.yaml"))
		after := watch(t, "weir.yaml", nil)
		save(t, "..2/weir.yaml", "b")
		must(t, os.Symlink("..2", "..data_tmp"))
		must(t, os.Rename("..data_tmp", "..data"))
		must(t, os.RemoveAll("..1"))
		after(settled, "b")
	})
}

func parse(t *testing.T, text string) *config.File {
	file, err := config.Parse("weir.yaml", []byte(text))
	must(t, err)
	return file
}

func TestRules(t *testing.T) {
	before := parse(t, "rules: [{name: same, limit: 1/60s}, {name: edited, limit: 1/s}, {name: old, limit: 1/s}]")
	after := parse(t, "rules: [{name: new, limit: 1/s}, {name: edited, limit: 1/s, shadow: true}, {name: same, limit: 1/m}]")
	if got := fmt.Sprint(Rules(before.Limiter.Rules, after.Limiter.Rules)); got != "[new] [edited] [old]" {
		t.Errorf("got %s", got)
	}
}

// A setting that is added to the file must be added to one of the two lists.
func TestEverySettingIsAppliedOrNeedsARestart(t *testing.T) {
	const text = "{gateway: {upstream: 'http://127.0.0.1:3000'}, check: {}, admin: {}}"
	before := parse(t, text)
	for _, section := range []string{"Gateway", "Check", "Admin", "Store", "Limiter"} {
		of := func(file *config.File) reflect.Value {
			return reflect.Indirect(reflect.ValueOf(file).Elem().FieldByName(section))
		}
		for field := range of(before).Type().Fields() {
			after := parse(t, text)
			if field.Name == "Rules" || field.Name == "ListFolder" /* follows state_file */ || !alter(of(after).FieldByName(field.Name)) {
				continue
			}
			if named := append(Settings(before, after), NeedsRestart(before, after)...); len(named) != 1 {
				t.Errorf("changing %s.%s is reported as %v", section, field.Name, named)
			}
		}
	}
	if got := strings.Join(NeedsRestart(before, config.Default()), " "); got != "gateway check admin" {
		t.Errorf("removing the listeners is reported as %q", got)
	}
}

// alter changes a value, unless it is of a kind that no file can give.
func alter(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String:
		v.SetString("other")
	case reflect.Bool:
		v.SetBool(!v.Bool())
	case reflect.Int, reflect.Int64:
		v.SetInt(v.Int() + 1)
	case reflect.Slice:
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
	case reflect.Struct:
		return alter(v.Field(0))
	default:
		return false
	}
	return true
}
