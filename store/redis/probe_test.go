package redis

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirlimit/weir/internal/testenv"
	"github.com/weirlimit/weir/internal/testenv/redistest"
	"github.com/weirlimit/weir/store"
)

func TestDocumentedACLSufficesAndAnyLessIsNamedAtTheStart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	url := asDocumentedUser(t, server.URL()+"/1", "", server)
	useEverything(t, Options{URL: url})
	failsToStart(t, Options{URL: url, Prefix: "other"}, "NOPERM")

	// Every command that the scripts or the client can send.
	commands := map[string]bool{}
	for name := range server.Calls() {
		commands[strings.ToUpper(name)] = !regexp.MustCompile(`^(acl|hello|auth|client|cluster|config|info|ping)`).MatchString(name)
	}
	scripts, err := filepath.Glob("lua/*.lua")
	must(t, err)
	for _, script := range scripts {
		source, err := os.ReadFile(script)
		must(t, err)
		for _, match := range regexp.MustCompile(`(?:call|write)\('([A-Z]+)'`).FindAllSubmatch(source, -1) {
			commands[string(match[1])] = true
		}
	}
	equal(t, "found commands of both kinds", commands["ZSCAN"] && commands["ZREMRANGEBYRANK"], true)
	for command, needed := range commands {
		if needed {
			server.Do("ACL", "SETUSER", "weir", "-"+command)
			_, err := New(Options{URL: url, Timeout: testenv.Patience})
			if !regexp.MustCompile(`(?i)cannot use Redis.*\b` + command + `\b`).MatchString(fmt.Sprint(err)) {
				t.Fatalf("without %s: %v", command, err)
			}
			server.Do("ACL", "SETUSER", "weir", "+"+command)
		}
	}
}

func TestCommandRejectedLaterIsLoggedOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	in := open(t, Options{URL: asDocumentedUser(t, server.URL(), "", server)})
	server.Do("ACL", "SETUSER", "weir", "-zadd")
	for range 3 {
		in.decide(rule("r", 1, time.Hour, time.Hour))
	}
	equal(t, "complaints", strings.Count(in.log.String(), "rejected a command"), 1)
}

// Redis 6.0 has neither PXAT nor exclusive stream ranges, among other forms.
func TestNoFormIsNewerThanRedis6(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	monitor, err := net.Dial("tcp", server.Addr)
	must(t, err)
	defer monitor.Close()
	_, err = io.WriteString(monitor, "MONITOR\r\n")
	must(t, err)
	lines := bufio.NewScanner(monitor)
	lines.Buffer(nil, 1<<20)
	lines.Scan()

	useEverything(t, Options{URL: server.URL()})
	in := open(t, Options{URL: server.URL()})
	in.decide(rule("a", 1, time.Hour), rule("b", 1, time.Hour), rule("c", 1, time.Hour), rule("d", 1, time.Hour), rule("e", 1, time.Hour))
	server.Do("ECHO", "the end")
	newer := regexp.MustCompile(`\] "(SET" .* "(PXAT|EXAT|GET)"|X(REV)?RANGE" .*"\(|ZADD" .*"(GT|LT)"|ZRANGE" .*"(BYSCORE|BYLEX|REV)"|XADD" .*"(MINID|NOMKSTREAM)"|PEXPIRE" .*"(NX|XX|GT|LT)")`)
	for lines.Scan() && !strings.Contains(lines.Text(), "the end") {
		if newer.MatchString(lines.Text()) {
			t.Errorf("Redis 6.0 would refuse %.300s", lines.Text())
		}
	}
	must(t, lines.Err())
}

func TestWorksWithoutTheCommandClient(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"--rename-command", "CLIENT", ""}, {"--rename-command", "CLIENT", "", "--rename-command", "HELLO", ""}} {
		url := redistest.Start(t, args...).URL()
		useEverything(t, Options{URL: url})
		useEverything(t, Options{URL: url + "?protocol=2&client_name=mine"})
	}
}

func TestTwemproxyIsNamedAtTheStart(t *testing.T) {
	t.Parallel()
	addr, file := testenv.FreeAddr(t), filepath.Join(t.TempDir(), "nutcracker.yml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "pool:\n  listen: %s\n  redis: true\n  servers:\n   - %s:1\n", addr, redistest.Start(t).Addr), 0o600))
	testenv.Start(t, testenv.Program(t, "nutcracker"), "-c", file, "-a", "127.0.0.1", "-s", fmt.Sprint(testenv.FreePort(t))).WaitPort(addr)
	failsToStart(t, Options{URL: "redis://" + addr}, "twemproxy")
}

func TestBalancerWithoutABackendIsOnlyAnOutage(t *testing.T) {
	t.Parallel()
	in := open(t, Options{URL: redistest.New(t).Relay().URL()})
	in.expect(rule("r", 1, time.Hour), alone, store.Admitted)
}
