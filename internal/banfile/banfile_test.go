package banfile

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/store"
	"github.com/weirlimit/weir/store/memory"
)

var quiet = slog.New(slog.DiscardHandler)

// process is a limiter on a ban file. Its one rule bans the second request.
type process struct {
	*weir.Limiter
	t     *testing.T
	store *Store
}

func tryStart(t *testing.T, opts Options) (*process, error) {
	inner, err := memory.New(memory.Options{})
	if err != nil {
		t.Fatal(err)
	}
	opts.Logger = quiet
	s, err := Open(inner, opts)
	if err != nil {
		_ = inner.Close()
		return nil, err
	}
	rule := weir.Rule{Name: "api", Limit: weir.Rates("1/m"), Ban: []time.Duration{time.Hour, 24 * time.Hour}}
	limiter, err := weir.New(weir.Config{Store: s, Logger: quiet, Rules: []weir.Rule{rule}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = limiter.Close() })
	return &process{limiter, t, s}, nil
}

func start(t *testing.T, path string) *process {
	t.Helper()
	p, err := tryStart(t, Options{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *process) request(addr string) weir.Decision {
	d, err := p.Decide(p.t.Context(), weir.Request{Addr: netip.MustParseAddr(addr), Target: "/"})
	must(p.t, err)
	return d
}

func (p *process) earnBan(addr string) weir.Decision {
	p.request(addr)
	return p.request(addr)
}

func (p *process) ban(addr string, d time.Duration) {
	_, err := p.Ban(p.t.Context(), addr, d)
	must(p.t, err)
}

func (p *process) unban(addr string) {
	_, err := p.Unban(p.t.Context(), addr)
	must(p.t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "state", "bans.json") }

func content(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func networks(bans []store.Ban) string {
	var all []string
	for _, ban := range bans {
		all = append(all, ban.Network.String())
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func onDisk(t *testing.T, path string) string {
	bans, err := decode([]byte(content(t, path)))
	must(t, err)
	return networks(bans)
}

// version1 must open in every later release. Fake time starts in the year 2000.
const version1 = `{"version":1,"bans":[
{"network":"2001:db8::/64","until":"2000-01-02T00:00:00Z"},
{"network":"192.0.2.1/32","until":"2000-01-01T01:00:00Z","rule":"api","key":"192.0.2.1","offence":1,"forget":"2000-01-02T01:00:00Z"}
]}
`

func TestFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		p := start(t, path)
		p.earnBan("192.0.2.1")
		p.ban("2001:db8::1", 24*time.Hour)
		if got := content(t, path); got != version1 {
			t.Errorf("wrote\n%s", got)
		}
	})
}

func TestBansAndOffencesOutliveARestart(t *testing.T) {
	for name, text := range map[string]string{"as written": version1, "from Notepad": "\ufeff" + strings.ReplaceAll(version1, "\n", "\r\n")} {
		synctest.Test(t, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "bans.json")
			must(t, os.WriteFile(path, []byte(text), 0o600))
			p := start(t, path)
			if manual, earned := p.request("2001:db8::9"), p.request("192.0.2.1"); manual.RetryAfter != 24*time.Hour || earned.RetryAfter != time.Hour {
				t.Errorf("%s: got %+v and %+v", name, manual, earned)
			}
			time.Sleep(2 * time.Hour)
			must(t, p.Close())
			if second := start(t, path).earnBan("192.0.2.1"); second.RetryAfter != 24*time.Hour {
				t.Errorf("%s: the second offence got %+v", name, second)
			}
		})
	}
}

func TestUnbanIsOnDiskWhenItReturns(t *testing.T) {
	path := newPath(t)
	p := start(t, path)
	p.earnBan("192.0.2.1")
	p.ban("192.0.2.1", time.Hour)
	p.ban("192.0.2.2", time.Hour)
	p.unban("192.0.2.1")
	if got := onDisk(t, path); got != "192.0.2.2/32" {
		t.Errorf("on disk: %s", got)
	}
}

func TestUnreadableFileIsLeftAlone(t *testing.T) {
	for text, want := range map[string]string{
		version1[:120]:            "line 3",
		"rules: []":               "damaged",
		`{"bans":[]}`:             "no version",
		`{"version":2,"bans":{}}`: "newer weir",
		strings.Replace(version1, "until", "untl", 1):     `"untl"`,
		strings.Replace(version1, `"rule":"api",`, "", 1): "ban 2",
	} {
		path := filepath.Join(t.TempDir(), "bans.json")
		must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := tryStart(t, Options{Path: path, BestEffort: true})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) || content(t, path) != text {
			t.Errorf("%q: got %v, want %s; the file is now %q", text, err, want, content(t, path))
		}
	}
}

func TestFileDamagedWhileRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		p := start(t, path)
		p.ban("192.0.2.1", time.Hour)
		must(t, os.WriteFile(path, []byte(`{"version":2}`), 0o600))
		_, err := p.Ban(t.Context(), "192.0.2.2", time.Hour)
		time.Sleep(time.Minute)
		if _, fault := p.store.BanFile(); err == nil || fault == nil || p.request("192.0.2.2").Allowed || content(t, path) != `{"version":2}` {
			t.Errorf("the ban gave %v, the fault is %v, and the file %q", err, fault, content(t, path))
		}
		must(t, os.Remove(path))
		time.Sleep(time.Minute)
		if _, fault := p.store.BanFile(); fault != nil || onDisk(t, path) != "192.0.2.1/32 192.0.2.2/32" {
			t.Errorf("once it is moved away: %v, with %s on disk", fault, onDisk(t, path))
		}
	})
}

func TestUnwritableLocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A file in the folder's place stops even root.
		path := newPath(t)
		must(t, os.WriteFile(filepath.Dir(path), nil, 0o600))
		if _, err := tryStart(t, Options{Path: path}); err == nil {
			t.Error("a path that was asked for failed silently")
		}
		p, err := tryStart(t, Options{Path: path, BestEffort: true})
		if err != nil {
			t.Fatal(err)
		}
		p.ban("192.0.2.1", time.Hour)
		if _, fault := p.store.BanFile(); fault == nil || p.request("192.0.2.1").Allowed {
			t.Errorf("the fault is %v, and the client got %+v", fault, p.request("192.0.2.1"))
		}
		must(t, os.Remove(filepath.Dir(path)))
		time.Sleep(time.Minute)
		if got := onDisk(t, path); got != "192.0.2.1/32" {
			t.Errorf("once it is writable: %s", got)
		}
	})
}

func TestProcessesOnOneFileAgree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		a, b := start(t, path), start(t, path)
		agreeOn := func(want string) {
			t.Helper()
			time.Sleep(2 * time.Minute)
			if disk, ofA, ofB := onDisk(t, path), networks(slices.Collect(a.store.Snapshot())), networks(slices.Collect(b.store.Snapshot())); disk != want || ofA != want || ofB != want {
				t.Errorf("want %s\ndisk %s\n   a %s\n   b %s", want, disk, ofA, ofB)
			}
		}
		a.earnBan("192.0.2.1")
		b.earnBan("192.0.2.2")
		a.ban("198.51.100.1", 48*time.Hour)
		b.ban("198.51.100.2", time.Hour)
		a.unban("198.51.100.2") // of which a has not heard yet
		agreeOn("192.0.2.1/32 192.0.2.2/32 198.51.100.1/32")

		b.unban("192.0.2.1")
		b.ban("198.51.100.1", time.Hour)
		agreeOn("192.0.2.2/32 198.51.100.1/32")
		if left := a.request("198.51.100.1").RetryAfter; left != 58*time.Minute {
			t.Errorf("the shortened ban has %v left", left)
		}
	})
}

func TestSimultaneousBansFromTwoProcesses(t *testing.T) {
	path := newPath(t)
	var operators sync.WaitGroup
	for i := range 2 {
		p := start(t, path)
		operators.Go(func() {
			for j := range 20 {
				p.ban(fmt.Sprint("192.0.2.", i*100+j), time.Hour)
			}
		})
	}
	operators.Wait()
	if got := strings.Fields(onDisk(t, path)); len(got) != 40 {
		t.Errorf("%d of 40 are on disk", len(got))
	}
}

func TestEarnedBansAreSavedPromptlyButNotConstantly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		p := start(t, path)
		writes, seen := 0, content(t, path)
		for second := range 240 {
			p.earnBan(fmt.Sprint("192.0.2.", second))
			time.Sleep(time.Second)
			synctest.Wait()
			if now := content(t, path); now != seen {
				writes, seen = writes+1, now
			}
			if second == 0 && writes != 1 {
				t.Error("the first ban was not saved within a second")
			}
		}
		must(t, p.Close())
		if saved := len(strings.Fields(onDisk(t, path))); writes > 12 || saved != 240 {
			t.Errorf("%d writes in four minutes, and %d of 240 bans saved", writes, saved)
		}
	})
}

func TestLinkIsWrittenThrough(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "real.json"), filepath.Join(t.TempDir(), "bans.json")
	must(t, os.WriteFile(target, nil, 0o600))
	if err := os.Symlink(target, link); err != nil {
		t.Skip(err)
	}
	start(t, link).ban("192.0.2.1", time.Hour)
	if got := onDisk(t, target); got != "192.0.2.1/32" {
		t.Errorf("the target has %q", got)
	}
}

func TestDefaultPath(t *testing.T) {
	service, user := t.TempDir(), t.TempDir()
	pathOf := func(rulesFile string) string {
		path, err := DefaultPath(rulesFile)
		must(t, err)
		return path
	}
	t.Setenv("XDG_STATE_HOME", user)
	t.Setenv("STATE_DIRECTORY", service+string(os.PathListSeparator)+user)
	absolute, _ := filepath.Abs("a.yaml")
	if a := pathOf("a.yaml"); filepath.Dir(a) != service || a != pathOf(absolute) || a == pathOf("other/a.yaml") {
		t.Errorf("got %s, %s and %s", a, pathOf(absolute), pathOf("other/a.yaml"))
	}
	t.Setenv("STATE_DIRECTORY", "")
	// A later release must look in the same place.
	if got := pathOf("/etc/weir/weir.yaml"); filepath.IsAbs("/etc") && got != filepath.Join(user, "weir", "bans-933681ee46309c22.json") {
		t.Errorf("got %s", got)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(version1))
	f.Add([]byte(`{"version":1,"bans":[{"network":"10.0.0.1/8","until":"2030-01-01T00:00:00.123456789+02:00"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		bans, err := decode(data)
		if err != nil {
			return
		}
		var written bytes.Buffer
		must(t, encode(&written, slices.Values(bans)))
		again, err := decode(written.Bytes())
		if err != nil || !slices.EqualFunc(bans, again, func(a, b store.Ban) bool { return subject(a) == subject(b) && terms(a) == terms(b) }) {
			t.Errorf("%v became %v (%v)", bans, again, err)
		}
	})
}
