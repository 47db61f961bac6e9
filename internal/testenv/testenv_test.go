package testenv_test

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/weirlimit/weir/internal/testenv"
)

func TestMissingProgramSkipsByNameButFailsInCI(t *testing.T) {
	const name = "no-such-program"
	if os.Getenv("ASK_FOR_PROGRAM") != "" {
		testenv.Program(t, name)
		return
	}
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(child.Environ(), "ASK_FOR_PROGRAM=1", "CI="+ci)
		output, _ := child.CombinedOutput()
		if !strings.Contains(string(output), want) || !strings.Contains(string(output), name) {
			t.Errorf("with CI=%s, want %s and the program's name in:\n%s", ci, want, output)
		}
	}
}

func TestFreePortsAreDistinct(t *testing.T) {
	seen := map[int]bool{}
	for range 400 {
		seen[testenv.FreePort(t)] = true
	}
	if len(seen) != 400 {
		t.Errorf("got %d distinct ports of 400", len(seen))
	}
}

func TestProcessEndsWithItsTest(t *testing.T) {
	redis, port := testenv.Program(t, "redis-server"), strconv.Itoa(testenv.FreePort(t))
	t.Run("serving", func(t *testing.T) {
		testenv.Start(t, redis, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()).
			WaitPort("127.0.0.1:" + port).WaitOutput("Ready to accept")
	})
	if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
		conn.Close()
		t.Error("the server outlived its test")
	}
}
