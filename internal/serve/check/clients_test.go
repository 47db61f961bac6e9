package check_test

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirlimit/weir/internal/testenv"
)

var clientRules = stackRules + `
  - {name: login, match: /login, count: {status: 401}, limit: 2/m}
  - {name: user, direct: true, key: "value:user", limit: 4/m}
`

// startClientSite runs a site of testdata that listens on port, and returns its URL.
func startClientSite(t *testing.T, l *listener, port, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(cmd.Environ(), "WEIR="+l.addr, "WEIR_DOWN="+testenv.FreeAddr(t), "WEIR_HUNG="+hungAddr(t), "WEIR_PHP="+source(t, "examples/php/Weir.php"))
	testenv.StartCmd(t, cmd).WaitPort("127.0.0.1:" + port)
	return "http://127.0.0.1:" + port
}

func source(t *testing.T, path string) string { return filepath.Join(testenv.Root(t), path) }

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// startJava compiles Weir.java and other sources, of which the last is the site.
func startJava(t *testing.T, l *listener, jars []string, sources ...string) string {
	t.Helper()
	javac, err := filepath.EvalSymlinks(testenv.Program(t, "javac"))
	must(t, err)
	classes, port := t.TempDir(), strconv.Itoa(testenv.FreePort(t))
	classPath := strings.Join(append(jars, classes), string(os.PathListSeparator))
	const startQuickly = "-XX:TieredStopAtLevel=1"
	args := []string{"-J" + startQuickly, "-cp", classPath, "-d", classes, source(t, "examples/java/Weir.java")}
	for _, path := range sources {
		args = append(args, source(t, path))
	}
	run(t, javac, args...)
	site := strings.TrimSuffix(filepath.Base(sources[len(sources)-1]), ".java")
	return startClientSite(t, l, port, filepath.Join(filepath.Dir(javac), "java"), startQuickly, "-Dsun.net.httpserver.nodelay=true", "-cp", classPath, site, port)
}

func TestPHP(t *testing.T) {
	t.Parallel()
	l, port := startListener(t, clientRules), strconv.Itoa(testenv.FreePort(t))
	testClient(t, l, startClientSite(t, l, port, testenv.Program(t, "php"), "-S", "127.0.0.1:"+port, source(t, "internal/serve/check/testdata/index.php")))
}

func TestJava(t *testing.T) {
	t.Parallel()
	l := startListener(t, clientRules)
	testClient(t, l, startJava(t, l, nil, "internal/serve/check/testdata/Site.java"))
}

func testClient(t *testing.T, l *listener, base string) {
	t.Run("forgery", func(t *testing.T) { testForgery(t, l, base) })
	t.Run("ban", func(t *testing.T) { testBan(t, l, base) })
	t.Run("refusals", func(t *testing.T) { testRefusals(t, base) })
	c := clientOf(t, base, "127.0.0.2")

	c.get("/named?rule=user").want(200, `RateLimit: "user";r=2;t=60`)
	wantRemaining(t, l, "user", "7", 1)
	const key = "\"}, \\ \x01\n 电话 😀"
	c.get("/named?rule=user&key=" + url.QueryEscape(key)).want(200)
	wantRemaining(t, l, "user", key, 1)
	c.get("/named?rule=user&key=a&fail").want(401) // weir rejects a report on a rule that counts no status
	c.get("/named?rule=usr").want(500).wantText("no rule named")

	c.get("/login").want(200)
	c.get("/login?fail").want(401)
	c.get("/login?fail").want(401)
	c.get("/login").want(429)

	// No header gets a refused client served.
	c.get("/plain", "X-Note: \xff\xfe \"\\", "123: 4").want(429)
	c.get("/plain", "X-Note: "+strings.Repeat(`"`, 40_000)).want(413)

	c.http.Timeout = 15 * time.Second
	for _, state := range []string{"down", "hung"} {
		c.get("/plain?weir=" + state).want(200).wantBody("application")
		c.get("/plain?required&weir="+state).want(503, "Retry-After: 1")
	}
	c.get("/login?fail&weir=down").want(401)

	l.mu.Lock()
	l.events = nil
	l.mu.Unlock()
	t.Run("stranger", func(t *testing.T) { testStranger(t, l, base, 500) })
}

// wantRemaining charges one request by key.
func wantRemaining(t *testing.T, l *listener, rule, key string, want int) {
	t.Helper()
	decision, err := l.limiter.Allow(t.Context(), rule, key)
	if err != nil || decision.Remaining != want {
		t.Errorf("%q has %d left under %s (%v), want %d", key, decision.Remaining, rule, err, want)
	}
}

// springJars returns Debian's Spring, converted to the jakarta names of today's.
func springJars(t *testing.T) []string {
	t.Helper()
	convert := testenv.Program(t, "javax2jakarta")
	var jars []string
	for _, name := range []string{
		"spring3-web", "spring3-web.servlet", "spring3-core", "spring3-beans", "spring3-context", "spring3-aop", "spring3-expression",
		"commons-logging", "tomcat10-embed-core", "jakarta-annotation-api",
	} {
		jar, err := filepath.EvalSymlinks("/usr/share/java/" + name + ".jar")
		if err != nil {
			testenv.Missing(t, name+".jar is not installed; `make test` gets it on Debian")
		}
		if strings.HasPrefix(name, "spring3-web") {
			converted := filepath.Join(t.TempDir(), name+".jar")
			run(t, convert, jar, converted)
			jar = converted
		}
		jars = append(jars, jar)
	}
	return jars
}

func TestSpring(t *testing.T) {
	t.Parallel()
	l := startListener(t, clientRules)
	base := startJava(t, l, springJars(t),
		"examples/java/spring/AccessLimit.java", "examples/java/spring/AccessLimitInterceptor.java", "internal/serve/check/testdata/SpringSite.java")
	c := clientOf(t, base, "127.0.0.2")
	c.get("/").want(200).wantBody("application")
	c.get("/odd", append(forgeries, "X-Forwarded-For: 192.0.2.9")...).want(200, `RateLimit: "odd";r=0;t=60`)
	l.wantDecided(t, "127.0.0.2/32 GET site.example /odd")
	c.get("/odd").want(401).wantBody(oddText)
	testBan(t, l, base) // its handler is asynchronous, so the interceptor runs twice

	c.get("/login").want(401)
	c.get("/login/linger", "Connection: close").want(401)
	c.get("/login").want(429)
}

func TestPHPUnderApacheSeesCredentials(t *testing.T) {
	t.Parallel()
	modules, _ := filepath.Glob("/usr/lib/apache2/modules/libphp*.so")
	if len(modules) == 0 {
		testenv.Missing(t, "Apache's PHP module is not installed; `make test` gets it on Debian")
	}
	l, addr := startListener(t, `rules: [{name: token, key: "header:Authorization", limit: 1/m}]`), testenv.FreeAddr(t)
	dir, err := os.MkdirTemp("", "apache") //nolint:usetesting // Apache's own user must read it
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	client, err := os.ReadFile(source(t, "examples/php/Weir.php"))
	must(t, err)
	writeFile(t, dir, "index.php", string(client)+"(new Weir('"+l.addr+"', timeout: 60))->guard();")
	conf := writeFile(t, dir, "httpd.conf", strings.Join([]string{
		"LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so",
		"LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so",
		"LoadModule php_module " + modules[0],
		"ServerName localhost", "Listen " + addr, "User daemon", "Group daemon", "PidFile pid", "ErrorLog log", "KeepAlive Off",
		"DocumentRoot " + dir, "SetHandler application/x-httpd-php\n",
	}, "\n"))
	testenv.Start(t, testenv.Program(t, "apache2"), "-X", "-d", dir, "-f", conf).WaitPort(addr)
	first, second := clientOf(t, "http://"+addr, "127.0.0.2"), clientOf(t, "http://"+addr, "127.0.0.3")
	first.get("/index.php", "Authorization: Bearer a").want(200)
	first.get("/index.php", "Authorization: Bearer b").want(200)
	second.get("/index.php", "Authorization: Bearer a").want(429)
}
