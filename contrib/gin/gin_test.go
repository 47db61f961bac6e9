package weirgin_test

import (
	"bufio"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/weirlimit/weir"
	weirgin "github.com/weirlimit/weir/contrib/gin"
)

func start(t *testing.T, cfg weir.Config) (*weir.Limiter, *gin.Engine) {
	t.Helper()
	gin.SetMode(gin.TestMode)
	cfg.Logger = slog.New(slog.DiscardHandler)
	lim, err := weir.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lim.Close() })
	return lim, gin.New()
}

func hello(c *gin.Context) { c.String(http.StatusOK, "hello") }

// get comes from 192.0.2.1, and takes headers as names and values.
func get(router http.Handler, target string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	router.ServeHTTP(w, r)
	return w
}

func wantStatuses(t *testing.T, router http.Handler, targets string, want ...int) {
	t.Helper()
	var got []int
	for target := range strings.FieldsSeq(targets) {
		got = append(got, get(router, target).Code)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", targets, got, want)
	}
}

func TestARefusalAbortsTheChain(t *testing.T) {
	lim, router := start(t, weir.Config{})
	var aborted []bool
	router.Use(func(c *gin.Context) { c.Next(); aborted = append(aborted, c.IsAborted()) })
	router.GET("/search", weirgin.Limit(lim, "search", "1/h"), hello)
	router.GET("/free", hello)
	if w := get(router, "/search"); w.Body.String() != "hello" || w.Header().Get("RateLimit") != `"search";r=0;t=3600` {
		t.Errorf("admitted: %v %s", w.Header(), w.Body)
	}
	if w := get(router, "/search"); w.Code != 429 || w.Header().Get("Retry-After") == "" || strings.Contains(w.Body.String(), "hello") {
		t.Errorf("refused: %d %v %s", w.Code, w.Header(), w.Body)
	}
	wantStatuses(t, router, "/free", 200)
	if !slices.Equal(aborted, []bool{false, true, false}) {
		t.Errorf("aborted: %v", aborted)
	}
}

func TestNestedMiddlewareChargesANameOnce(t *testing.T) {
	lim, router := start(t, weir.Config{Rules: []weir.Rule{{Name: "all", Limit: weir.Rates("4/h")}}})
	router.Use(weirgin.Handler(lim))
	limit := weirgin.Limit(lim, "api", "2/h")
	router.Group("/api", limit).GET("/a", limit, weirgin.Handler(lim), hello)
	wantStatuses(t, router, "/api/a /api/a /api/a /missing /missing", 200, 200, 429, 404, 429)
}

func TestTheClientIsWeirs(t *testing.T) {
	for trusted, want := range map[string]string{"10.0.0.1": "192.0.2.1", "192.0.2.1": "203.0.113.7"} {
		lim, router := start(t, weir.Config{TrustedProxies: []string{trusted}})
		router.GET("/", weirgin.Limit(lim, "all", "1/h"), func(c *gin.Context) {
			c.String(http.StatusOK, weir.ClientAddr(c.Request.Context()).String())
		})
		if got := get(router, "/", "X-Forwarded-For", "198.51.100.1, 203.0.113.7").Body.String(); got != want {
			t.Errorf("trusting %s, the client is %s, want %s", trusted, got, want)
		}
		if w := get(router, "/", "X-Forwarded-For", "198.51.100.2, 203.0.113.7"); w.Code != 429 {
			t.Errorf("trusting %s, a forged hop got %d", trusted, w.Code)
		}
	}
}

func TestKeysComeFromTheContext(t *testing.T) {
	type account struct{ name string }
	lim, router := start(t, weir.Config{OnRefuse: func(_ http.ResponseWriter, r *http.Request, _ weir.Decision) {
		weirgin.Context(r).JSON(http.StatusTeapot, gin.H{})
	}})
	router.Use(func(c *gin.Context) {
		name := c.Query("u")
		c.Set("text", name)
		c.Set("number", uint64(name[0]))
		c.Set("uuid", [16]byte{name[0]})
		c.Set("account", &account{name})
		c.Set("nothing", nil)
	})
	for name, rule := range map[string]weir.Rule{
		"text":   {Key: []string{"value:text"}},
		"number": {Key: []string{"value:number"}},
		"uuid":   {Key: []string{"value:uuid"}},
		"param":  {Key: []string{"param:id"}},
		"func":   {KeyFunc: func(r *http.Request) string { return weirgin.Context(r).MustGet("account").(*account).name }},
	} {
		rule.Name, rule.Limit = name, weir.Rates("1/h")
		router.GET("/"+name+"/:id", weirgin.Route(lim, rule), hello)
		wantStatuses(t, router, strings.ReplaceAll("/N/a?u=a /N/b?u=b /N/a?u=a", "N", name), 200, 200, 418)
	}
}

func TestFailuresCountHoweverGinSendsThem(t *testing.T) {
	for name, fail := range map[string]gin.HandlerFunc{
		"JSON":            func(c *gin.Context) { c.JSON(401, gin.H{}) },
		"AbortWithStatus": func(c *gin.Context) { c.AbortWithStatus(401) },
		"Status":          func(c *gin.Context) { c.Status(401) },
		"overruled":       func(c *gin.Context) { c.Status(200); c.String(401, "no") },
		"WriteString":     func(c *gin.Context) { c.Status(401); io.WriteString(c.Writer, "no") },
		"panic":           func(*gin.Context) { panic("no") },
	} {
		t.Run(name, func(t *testing.T) {
			lim, router := start(t, weir.Config{})
			router.Use(
				weirgin.Route(lim, weir.Rule{Name: "login", Limit: weir.Rates("2/h"), Count: weir.Count{Status: []int{401}}}),
				gin.CustomRecoveryWithWriter(io.Discard, func(c *gin.Context, _ any) { c.AbortWithStatus(401) }),
				weirgin.Limit(lim, "inner", "100/h"),
			)
			router.GET("/good", func(c *gin.Context) { c.Status(401); hello(c) })
			router.GET("/bad", fail)
			wantStatuses(t, router, "/good /good /good /bad /bad /good", 200, 200, 200, 401, 401, 429)
		})
	}
}

func TestStreamsFlowAndHoldTheirSlot(t *testing.T) {
	const event = "data: first\n"
	for name, begin := range map[string]func(*gin.Context) error{
		"flushed": func(c *gin.Context) error {
			io.WriteString(c.Writer, event)
			c.Writer.Flush()
			return http.NewResponseController(c.Writer).SetWriteDeadline(time.Time{})
		},
		"hijacked": func(c *gin.Context) error {
			conn, _, err := c.Writer.Hijack()
			if err == nil {
				io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n"+event)
				err = conn.Close()
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			lim, router := start(t, weir.Config{})
			router.Use(weirgin.Route(lim, weir.Rule{
				Name: "stream", Key: []string{"global"}, Concurrency: weir.Concurrency{Max: 1},
				Limit: weir.Rates("9/h"), Count: weir.Count{Status: []int{401}},
			}))
			finish, finished := make(chan struct{}), make(chan error, 1)
			router.GET("/", hello)
			router.GET("/stream", func(c *gin.Context) { finished <- begin(c); <-finish })
			server := httptest.NewServer(router)
			defer server.Close()
			defer close(finish)
			response, err := (&http.Client{Timeout: time.Minute}).Get(server.URL + "/stream")
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			line, _ := bufio.NewReader(response.Body).ReadString('\n')
			if err := <-finished; line != event || err != nil {
				t.Errorf("read %q; the handler had the error %v", line, err)
			}
			wantStatuses(t, router, "/", 503)
		})
	}
}
