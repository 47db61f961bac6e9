package main

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weirlimit/weir/internal/testenv"
)

// TestScripts runs testdata/*.txtar. A script has an application at $APP, and
// two free addresses, $ADDR and $ADDR2.
func TestScripts(t *testing.T) {
	weir := testenv.Weir(t)
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/login" && r.FormValue("password") != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(app.Close)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(weir)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("STATE_DIRECTORY", env.WorkDir)
			env.Setenv("APP", app.URL)
			env.Setenv("ADDR", testenv.FreeAddr(t))
			env.Setenv("ADDR2", testenv.FreeAddr(t))
			testenv.Certificate(t, env.WorkDir)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits,
			// waitport ADDR
			"waitport": func(ts *testscript.TestScript, _ bool, args []string) { ts.Check(waitPort(args[0])) },
			// expand FILE puts the script's variables into a file.
			"expand": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
			},
		},
	})
}

// exits CODE PROGRAM ARGS... runs a program that must fail with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

func waitPort(addr string) error {
	for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			return conn.Close()
		}
		if time.Now().After(deadline) {
			return err
		}
	}
}
