package gateway

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/weirlimit/weir"
)

// Most servers turn down an upload by answering and closing, which resets the connection.
func TestAnAnswerSurvivesTheUploadThatItCutsShort(t *testing.T) {
	page := strings.Repeat("too large\n", 1000)
	for _, back := range []string{h1, h1TLS} {
		r := rig{back: back}.start(t, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			io.WriteString(conn, "HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Length: 10000\r\n\r\n"+page)
		})
		upload := strings.Repeat("x", 4<<20)
		for range 30 {
			conn := r.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4194304\r\n\r\n")
			go io.WriteString(conn, upload)
			response := must(http.ReadResponse(bufio.NewReader(conn), nil))(t)
			expect(t, back+": status", response.StatusCode, http.StatusRequestEntityTooLarge)
			expect(t, back+": the body is the application's", r.body(response) == page, true)
			conn.Close()
		}
	}
}

func TestARefusedUploadGetsItsRefusal(t *testing.T) {
	upload := strings.Repeat("x", 4<<20)
	for _, front := range []string{h2, h2c} {
		config := weir.Config{Rules: []weir.Rule{{Name: "once", Limit: weir.Rates("1/h")}}}
		r := rig{front: front, config: config}.start(t, func(http.ResponseWriter, *http.Request) {})
		r.get("/")
		for range 10 {
			response := r.do(r.request(http.MethodPost, "/", strings.NewReader(upload)))
			expect(t, front+": status", response.StatusCode, http.StatusTooManyRequests)
			expect(t, front+": the body names the rule", strings.Contains(r.body(response), "once"), true)
		}
	}
}
