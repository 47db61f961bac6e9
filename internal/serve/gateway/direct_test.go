package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirlimit/weir/internal/testenv"
)

// rawApp answers each request with the bytes that answer returns, given how many
// its connection has had before, and hangs up if they end in hangUp.
func rawApp(t *testing.T, answer func(r *http.Request, earlier int) string) (r *rig, conns *atomic.Int64) {
	conns = new(atomic.Int64)
	return rig{}.start(t, func(w http.ResponseWriter, request *http.Request) {
		conns.Add(1)
		conn, stream, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		for earlier := 0; err == nil; earlier++ {
			text, last := strings.CutSuffix(answer(request, earlier), hangUp)
			if io.WriteString(conn, text); last {
				return
			}
			request, err = http.ReadRequest(stream.Reader)
		}
	}), conns
}

const (
	hangUp = "\x00"
	hello  = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"
)

// TestDirectAgreesWithTransport sends each answer through both: GET takes the
// direct way and OPTIONS does not.
func TestDirectAgreesWithTransport(t *testing.T) {
	for name, test := range map[string]struct {
		answer, want string
		conns        int64 // for three requests
	}{
		"length":         {hello, "200 hello", 1},
		"no content":     {"HTTP/1.1 204 No Content\r\n\r\n", "204 ", 1},
		"not modified":   {"HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n", "304 ", 1},
		"trailer":        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 42\r\n\r\n", "200 hi42", 1},
		"hints":          {"HTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n" + hello, "200 hello", 1},
		"until closed":   {"HTTP/1.0 200 OK\r\n\r\nhello" + hangUp, "200 hello", 3},
		"asks to close":  {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi", "200 hi", 3},
		"closes quietly": {hello + hangUp, "200 hello", 3},
		"not HTTP":       {"-ERR unknown command\r\n", "502", 3},
		"no status":      {"HTTP/1.1 000 None\r\n\r\n" + hangUp, "502", 3},
		"unasked switch": {"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n" + hangUp, "502", 3},
		"nothing":        {hangUp, "502", 3},
	} {
		for _, method := range []string{http.MethodGet, http.MethodOptions} {
			t.Run(name+" to "+method, func(t *testing.T) {
				r, conns := rawApp(t, func(*http.Request, int) string { return test.answer })
				for range 3 {
					response := r.do(r.request(method, "/", nil))
					got := fmt.Sprint(response.StatusCode, " ", r.body(response), response.Trailer.Get("Sum"))
					if response.StatusCode == http.StatusBadGateway {
						got = "502"
					}
					expect(t, "the answer", got, test.want)
				}
				if method == http.MethodGet {
					expect(t, "connections", conns.Load(), test.conns)
				}
			})
		}
	}
}

func TestStrayBytesAreNobodysAnswer(t *testing.T) {
	const stray = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecret"
	r, _ := rawApp(t, func(*http.Request, int) string { return hello + stray })
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodGet} {
		expect(t, "the length", r.do(r.request(method, "/", nil)).ContentLength, 5)
	}
}

func TestAnIdleConnectionThatSpeaksOrClosesIsNotQuiet(t *testing.T) {
	for _, act := range []func(net.Conn){func(c net.Conn) { io.WriteString(c, "408") }, func(c net.Conn) { c.Close() }} {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
		ours, theirs := must(net.Dial("tcp", listener.Addr().String()))(t), must(listener.Accept())(t)
		conn := &directConn{isQuiet: quietCheck(ours.(*net.TCPConn)), reader: bufio.NewReader(ours), abort: func() { ours.Close() }}
		var pool direct
		pool.putIdle(conn)
		expect(t, "taken while quiet", pool.takeIdle() == conn, canPeek)

		pool.putIdle(conn)
		act(theirs)
		testenv.Eventually(t, "the sweeper to close it", func() bool { return ours.SetDeadline(time.Time{}) != nil })
		theirs.Close()
		listener.Close()
	}
}

func TestOnlyReadsAreSentAgainWhenAConnectionClosesUnderThem(t *testing.T) {
	for method, want := range map[string]int{http.MethodGet: 200, http.MethodPost: 502} {
		r, conns := rawApp(t, func(_ *http.Request, earlier int) string { return []string{hello, hangUp}[earlier] })
		expect(t, "the first", r.body(r.do(r.request(method, "/", nil))), "hello")
		expect(t, method+" on a closing connection", r.do(r.request(method, "/", nil)).StatusCode, want)
		expect(t, "sent again", conns.Load() == 2, want == 200)
	}
}

func TestEndlessResponseHeadersGive502(t *testing.T) {
	r, _ := rawApp(t, func(*http.Request, int) string {
		return "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", maxResponseHeaderBytes)
	})
	expect(t, "the status", r.get("/").StatusCode, http.StatusBadGateway)
}
