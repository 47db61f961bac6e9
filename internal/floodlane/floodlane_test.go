package floodlane_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/serve/listen"
	"github.com/weirlimit/weir/internal/testenv"
)

// countingGuard counts the requests that the lane has answered.
type countingGuard struct {
	*weir.Limiter
	inLane atomic.Int64
}

func (g *countingGuard) Refuse(w http.ResponseWriter, r *http.Request) bool {
	refused := g.Limiter.Refuse(w, r)
	if refused {
		g.inLane.Add(1)
	}
	return refused
}

// client is a connection to a server that echoes bodies, and has used up /hot.
type client struct {
	net.Conn
	t       *testing.T
	answers *bufio.Reader
	guard   *countingGuard
	drain   func()
}

const hot = "GET /hot HTTP/1.1\r\nHost: a\r\n\r\n"

func connect(t *testing.T) *client {
	quiet := slog.New(slog.DiscardHandler)
	lim, err := weir.New(weir.Config{Logger: quiet, Rules: []weir.Rule{
		{Name: "hot", Match: []string{"/hot"}, Limit: weir.Rates("1/10y")},
		{Name: "all", Limit: weir.Rates("1000/10y")},
	}})
	if err != nil {
		t.Fatal(err)
	}
	c := &client{t: t, guard: &countingGuard{Limiter: lim}}
	addr := testenv.FreeAddr(t)
	group, err := listen.Open(quiet, listen.Listener{Addr: addr, Guard: c.guard, HeaderTimeout: 5 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Write(body)
		})})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		if err := errors.Join(group.Serve(ctx, time.Hour), lim.Close()); err != nil {
			t.Error(err)
		}
	}()
	c.drain = func() { stop(); <-drained }
	if c.Conn, err = net.Dial("tcp", addr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close(); c.drain() })
	_ = c.SetDeadline(time.Now().Add(testenv.Patience))
	c.answers = bufio.NewReader(c)
	c.ask(hot, 200)
	return c
}

// ask sends text in one write, and reads an answer for each status. It returns the last.
func (c *client) ask(text string, statuses ...int) (response *http.Response, body string) {
	c.t.Helper()
	go io.WriteString(c, text)
	for i, want := range statuses {
		var err error
		method, _, _ := strings.Cut(text, " ")
		if response, err = http.ReadResponse(c.answers, &http.Request{Method: method}); err != nil || response.StatusCode != want {
			c.t.Fatalf("answer %d: got %+v, %v; want %d", i, response, err, want)
		}
		read, _ := io.ReadAll(response.Body)
		body = string(read)
	}
	return response, body
}

// flood sends refused requests until the lane answers them.
func (c *client) flood() {
	c.t.Helper()
	before := c.guard.inLane.Load()
	for range 12 {
		c.ask(hot, 429)
	}
	if c.guard.inLane.Load() < before+2 {
		c.t.Fatal("the lane did not take the connection")
	}
}

func (c *client) wantClosed() {
	c.t.Helper()
	if _, err := io.ReadAll(c.answers); errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Error("the connection was left open")
	}
}

func TestTheLaneAnswersAsTheServerDoes(t *testing.T) {
	c := connect(t)
	describe := func(text string) string {
		response, body := c.ask(text, 429)
		for _, timed := range []string{"Date", "Retry-After", "Ratelimit"} {
			response.Header.Set(timed, fmt.Sprint(len(response.Header.Get(timed))))
		}
		return fmt.Sprint(response.Status, response.Header, body)
	}
	head := strings.Replace(hot, "GET", "HEAD", 1)
	want := describe(hot) + describe(head)
	c.flood()
	if got := describe(hot) + describe(head); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOtherRequestsGoBackToTheServerWholeAndAreChargedOnce(t *testing.T) {
	c := connect(t)
	// A body that looks like a request must stay a body.
	for i, request := range []string{
		fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", len(hot), hot),
		fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(hot), hot),
		fmt.Sprintf("GET / HTTP/1.1\r\nHost: a\r\nLong: %s\r\nContent-Length: %d\r\n\r\n%s", strings.Repeat("x", 20_000), len(hot), hot),
	} {
		c.flood()
		response, body := c.ask(request, 200)
		if left := response.Header.Get("RateLimit"); body != hot || !strings.Contains(left, fmt.Sprintf("r=%d;", 998-2*i)) {
			t.Errorf("request %d: got %q and %s", i, body, left)
		}
		c.flood()
		c.ask("GET / HTTP/1.1\r\nHost: a\r\n\r\n", 200)
	}
	c.flood()
	c.ask(fmt.Sprintf("POST /hot HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%sGET / HTTP/1.1\r\nHost: a\r\n\r\n", len(hot), hot), 429, 200)
	c.flood()
	c.ask("GET /hot HTTP/1.1\nHost: a\n\nGET / HTTP/1.1\r\nHost: a\r\n\r\n", 429, 200)
	for _, malformed := range []string{"GET /%zz HTTP/1.1\r\nHost: a\r\n\r\n", "POST /hot HTTP/1.1\r\nHost: a\r\nContent-Length : 5\r\n\r\nhello"} {
		c := connect(t)
		c.flood()
		c.ask(malformed, 400)
	}
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	c := connect(t)
	var text strings.Builder
	var statuses []int
	for i := range 2000 {
		if i%300 == 299 || i%41 == 0 && i > 1500 {
			text.WriteString("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
			statuses = append(statuses, 200)
		} else {
			text.WriteString(hot)
			statuses = append(statuses, 429)
		}
	}
	if c.ask(text.String(), statuses...); c.guard.inLane.Load() < 1000 {
		t.Errorf("the lane answered only %d", c.guard.inLane.Load())
	}
}

func TestTheLaneKeepsNoConnectionOpenThatTheServerWouldClose(t *testing.T) {
	for name, end := range map[string]func(*client){
		"draining":      func(c *client) { c.drain() },
		"asks to close": func(c *client) { c.ask("GET /hot HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n", 429) },
		"slow headers":  func(c *client) { c.ask("GET /hot HTTP/1.1\r\nHo") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := connect(t)
			c.flood()
			end(c)
			c.wantClosed()
		})
	}
}
