package admin_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weirlimit/weir/admin"
	"github.com/weirlimit/weir/internal/testenv"
)

// page is a tab of a real Chromium.
type page struct {
	t   *testing.T
	ctx context.Context
}

// openPage fails the test if the page throws, or breaks its content policy.
func openPage(t *testing.T, url string) page {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(1280, 1400))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 3*testenv.Patience)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("the console says: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		cancel()
		<-drained
	})
	p := page{t, ctx}
	p.do(chromedp.Navigate(url))
	return p
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

func (p page) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

func (p page) holds(condition string) bool {
	p.t.Helper()
	holds, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
	if err != nil {
		p.t.Fatal(err)
	}
	return holds
}

func (p page) until(condition string) {
	p.t.Helper()
	testenv.Eventually(p.t, condition, func() bool { return p.holds(condition) })
}

// shows waits until an element is visible and has the text.
func (p page) shows(selector, text string) {
	p.t.Helper()
	p.until(fmt.Sprintf("(e => e?.checkVisibility() && e.innerText.includes(%q))(document.querySelector(%q))", text, selector))
}

func TestOperatorStopsAFloodInTheBrowser(t *testing.T) {
	t.Parallel()
	const flooder = "203.0.113.7"
	in := serve(t, "rules: [{name: api, limit: 5/h}, {name: '<b>trial', limit: 2/h, shadow: true}]")
	p := openPage(t, "http://"+in.admin)

	p.shows("#sign-in", "token")
	p.do(chromedp.KeyEvent("wrong" + kb.Enter))
	p.shows("#sign-in-error", "not accepted")
	p.do(chromedp.KeyEvent(adminToken + kb.Enter))
	p.shows("#welcome", "No requests yet")

	var latest atomic.Int64
	stopFlood := meanwhile(t, 1, func() {
		latest.Store(int64(in.visit(flooder, "/search")))
		time.Sleep(10 * time.Millisecond)
	})
	p.shows("#clients tbody tr", flooder)
	p.shows("#paths tbody tr", "GET /search")
	p.shows("#rules tbody tr:last-child", "<b>trialshadow")
	p.until(`document.querySelector("#chart .refused").getBBox().height > 0`)

	p.click("#clients tbody button")
	p.shows("#standing", flooder+" is not banned")
	p.click("#client-ban")
	p.shows("#bans tbody tr", flooder)
	p.shows("#clients tbody .badge", "banned")
	p.until(`document.querySelector("#chart .banned").getBBox().height > 0`)
	if stopFlood(); latest.Load() != http.StatusForbidden {
		t.Errorf("the banned client got %d", latest.Load())
	}

	p.click("#bans tbody button")
	p.shows("#bans .empty", "Nobody is banned")
	if status := in.visit(flooder, "/search"); status != http.StatusOK {
		t.Errorf("the unbanned client got %d", status)
	}

	in.save("rules: [{name: api, limit: lots}]")
	in.hangUp()
	p.shows("#notices", "weir.yaml:4")
	in.Stop()
	p.shows("#notices", "weir does not answer")
}

func TestMountedDashboardByKeyboardOnAPhone(t *testing.T) {
	t.Parallel()
	s := newSite(t, admin.Options{Prefix: "/ops/weir"}, apiRule)
	server := httptest.NewServer(s.panel)
	t.Cleanup(server.Close)
	const markup = `/<img src=x><b>'"&amp`
	s.visit(2, "192.0.2.1", markup)
	s.visit(1, "2001:db8:aaaa:bbbb::1", "/"+strings.Repeat("long", 100))
	p := openPage(t, server.URL+"/ops/weir")
	p.do(chromedp.EmulateViewport(360, 740))
	p.shows("#paths tbody tr", markup)
	if !p.holds(`document.documentElement.scrollWidth <= 360 && !document.querySelector("#paths img")`) {
		t.Error("a path became markup, or the page scrolls sideways")
	}

	// The focused row is overtaken by more clients than the table holds.
	const focused = `document.activeElement.ariaLabel == "Ban 192.0.2.1"`
	p.do(chromedp.Focus(chromedp.CSS("#clients input:checked")), chromedp.KeyEvent(kb.Tab))
	p.until(focused)
	for i := range 12 {
		s.visit(3, fmt.Sprint("198.51.100.", i), "/")
	}
	p.shows("#clients tbody tr", "198.51.100.0")
	if !p.holds(focused) {
		t.Fatal("a refresh took the focus")
	}
	p.do(chromedp.KeyEvent(kb.Enter))
	p.shows("#standing", "192.0.2.1 is not banned")
	p.do(chromedp.KeyEvent(kb.Enter))
	p.shows("#toast", "Banned 192.0.2.1 for 1h")
	if s.limiter.Store().ManualBan(netip.MustParseAddr("192.0.2.1")) == 0 || p.holds("document.activeElement == document.body") {
		t.Error("the client is not banned, or the focus is lost")
	}

	p.shows("#page", "Page 1")
	p.do(chromedp.Focus(chromedp.CSS("#next")), chromedp.KeyEvent(kb.Enter))
	p.until(`document.querySelectorAll("#bans tbody tr").length == 5`)
}

func TestDemoPlaysSampleTraffic(t *testing.T) {
	t.Parallel()
	demo := testenv.Start(t, testenv.Weir(t), "demo", "--listen", testenv.FreeAddr(t), "--admin", testenv.FreeAddr(t)).WaitOutput("Ctrl-C")
	p := openPage(t, regexp.MustCompile(`sample traffic: (\S+)`).FindStringSubmatch(demo.Output())[1])
	p.click("#welcome-sample")
	p.shows("#clients tbody", "198.51.100.")
	p.shows("#sample", "Stop sample traffic")
}
