package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/weirlimit/weir/internal/testenv"
)

func startWithState(t *testing.T, folder string, args ...string) *testenv.Process {
	cmd := exec.Command(testenv.Weir(t), args...)
	cmd.Env = append(cmd.Environ(), "STATE_DIRECTORY="+folder)
	return testenv.StartCmd(t, cmd)
}

func TestStateOutlivesRestartsWithoutARulesFile(t *testing.T) {
	t.Parallel()
	app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(app.Close)
	folder, addr, admin := t.TempDir(), testenv.FreeAddr(t), testenv.FreeAddr(t)
	start := func() *testenv.Process {
		return startWithState(t, folder, "serve", "--upstream", app.URL, "--listen", addr, "--admin", admin, "--limit", "10/d").WaitPort(addr).WaitPort(admin)
	}
	first := start()
	weir(t, "probe", "http://"+addr, "-n", "6")
	first.Stop()

	second := start()
	if output := weir(t, "probe", "http://"+addr, "-n", "10"); !strings.Contains(output, "4 x 200 OK, 6 x 429") {
		t.Errorf("after 6 requests and a restart:\n%s", output)
	}
	weir(t, "ban", "127.0.0.2", "--for", "12h", "--admin", admin)
	second.Kill()

	start()
	if status, _ := get(t, testenv.ClientFrom(t, "127.0.0.2"), addr); status != http.StatusForbidden {
		t.Errorf("the banned address got %d", status)
	}
}

func TestDemoSavesNothing(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	startWithState(t, folder, "demo", "--listen", testenv.FreeAddr(t), "--admin", testenv.FreeAddr(t)).WaitOutput("Ctrl-C").Stop()
	if files, err := os.ReadDir(folder); err != nil || len(files) > 0 {
		t.Errorf("the demo left %v (%v)", files, err)
	}
}
