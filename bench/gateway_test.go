package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"text/template"

	"github.com/weirlimit/weir/internal/testenv"
	"github.com/weirlimit/weir/internal/testenv/redistest"
)

// BenchmarkGateway puts each contestant before the same nginx, which answers at
// once, and loads it with wrk over 64 connections. Clients are told apart by
// X-Forwarded-For: 10,000 of them are admitted, or one is refused.
func BenchmarkGateway(b *testing.B) {
	for _, race := range []struct {
		name        string
		redis       bool
		refusing    bool
		contestants []string
	}{
		{"admitting,memory", false, false, []string{"weir", "ReverseProxy", "nginx-limit_req", "haproxy", "nginx-asking-weir"}},
		{"refusing,memory", false, true, []string{"weir", "nginx-limit_req", "haproxy", "nginx-asking-weir"}},
		{"admitting,redis", true, false, []string{"weir", "lua-five-commands", "lua-one-script"}},
		{"refusing,redis", true, true, []string{"weir", "lua-one-script"}},
	} {
		for _, name := range race.contestants {
			b.Run(race.name+"/"+name, func(b *testing.B) {
				r := &rig{b: b, Dir: b.TempDir(), Listen: testenv.FreeAddr(b), App: testenv.FreeAddr(b), Cores: runtime.NumCPU(), Count: 1_000_000, Clients: 10_000}
				if r.Refusing = race.refusing; r.Refusing {
					r.Count, r.Clients = 10, 1
				}
				var shared *redistest.Server
				if race.redis {
					shared = redistest.Start(b)
					r.RedisPort = shared.Port()
				}
				r.nginx("app.conf", r.App)
				gateways[name](r)
				r.load()
				if shared != nil && shared.Do("DBSIZE")[0] == "0" {
					b.Error("nothing was counted in Redis")
				}
			})
		}
	}
}

var gateways = map[string]func(*rig){
	"weir":         func(r *rig) { r.weir(r.Listen) },
	"ReverseProxy": func(r *rig) { serveBareProxy(r.b, r.Listen, r.App) },
	"haproxy": func(r *rig) {
		testenv.Start(r.b, testenv.Program(r.b, "haproxy"), "-db", "-f", r.render("haproxy.cfg")).WaitPort(r.Listen)
	},
	"nginx-limit_req":   func(r *rig) { r.nginx("limit_req.conf", r.Listen) },
	"lua-five-commands": func(r *rig) { r.nginx("lua-five-commands.conf", r.Listen) },
	"lua-one-script":    func(r *rig) { r.nginx("lua-one-script.conf", r.Listen) },
	"nginx-asking-weir": (*rig).nginxAskingWeir,
}

// rig is one contestant's surroundings. The files in testdata read its fields.
type rig struct {
	b                     *testing.B
	Dir                   string
	Listen, App           string
	Check, Admin          string
	RedisPort             string
	Cores, Count, Clients int // Count is the limit for an hour
	Refusing              bool
}

func (r *rig) render(name string) (path string) {
	var text bytes.Buffer
	if err := template.Must(template.ParseGlob("testdata/*")).ExecuteTemplate(&text, name, r); err != nil {
		r.b.Fatal(err)
	}
	return r.write(name, text.String())
}

func (r *rig) write(name, text string) (path string) {
	path = filepath.Join(r.Dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		r.b.Fatal(err)
	}
	return path
}

func (r *rig) nginx(conf, addr string) {
	testenv.Start(r.b, testenv.Program(r.b, "nginx"), "-p", r.Dir, "-e", "stderr", "-c", r.render(conf), "-g", "daemon off; pid "+conf+".pid;").WaitPort(addr)
}

// weir runs the binary as users do, with the dashboard and metrics on.
func (r *rig) weir(addr string) {
	r.Admin = testenv.FreeAddr(r.b)
	process := testenv.Start(r.b, testenv.Weir(r.b), "serve", "-c", r.render("weir.yaml")).WaitPort(addr)
	r.b.Cleanup(func() {
		if output := process.Output(); strings.Contains(output, "level=ERROR") {
			r.b.Errorf("weir logged an error:\n%s", output)
		}
	})
}

func (r *rig) nginxAskingWeir() {
	r.Check = testenv.FreeAddr(r.b)
	r.weir(r.Check)
	for _, name := range []string{"weir-http.conf", "weir-server.conf", "weir-location.conf"} {
		shipped, err := os.ReadFile(filepath.Join(testenv.Root(r.b), "deploy", "nginx", name))
		if err != nil {
			r.b.Fatal(err)
		}
		r.write(name, strings.ReplaceAll(string(shipped), "127.0.0.1:8081", r.Check))
	}
	r.nginx("asking-weir.conf", r.Listen)
}

// load warms the contestant up, measures it, and checks what it answered.
func (r *rig) load() {
	wrk := func(seconds int) (requests, failed, socketErrors, micros, p99 float64) {
		out, err := exec.CommandContext(r.b.Context(), testenv.Program(r.b, "wrk"), "-t1", "-c64", fmt.Sprintf("-d%ds", seconds), "-s", r.render("wrk.lua"), "http://"+r.Listen+"/").CombinedOutput()
		if err == nil {
			_, summary, _ := strings.Cut(string(out), "summary:")
			_, err = fmt.Sscan(summary, &requests, &failed, &socketErrors, &micros, &p99)
		}
		if err != nil {
			r.b.Fatalf("wrk: %v\n%s", err, out)
		}
		return
	}
	wrk(1)
	requests, failed, socketErrors, micros, p99 := wrk(max(1, int(measureFor.Seconds())))
	wantStatus, wantFailed := http.StatusOK, 0.0
	if r.Refusing {
		wantStatus, wantFailed = http.StatusTooManyRequests, requests
	}
	// A leaky bucket lets one more through now and then.
	if status := r.statusOfFirstClient(); status != wantStatus || failed > wantFailed || failed < wantFailed-1 || socketErrors > 0 {
		r.b.Errorf("of %.0f requests %.0f were not admitted and %.0f failed on the socket; one more got %d", requests, failed, socketErrors, status)
	}
	r.b.ReportMetric(0, "ns/op")
	r.b.ReportMetric(requests/micros*1e6, "per-second")
	r.b.ReportMetric(p99/1000, "p99-ms")
}

func (r *rig) statusOfFirstClient() int {
	request, _ := http.NewRequestWithContext(r.b.Context(), http.MethodGet, "http://"+r.Listen+"/", nil)
	request.Header.Set("X-Forwarded-For", "198.18.0.0")
	response, err := testenv.ClientFrom(r.b, "127.0.0.1").Do(request)
	if err != nil {
		r.b.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}
