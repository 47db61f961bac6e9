// Every-route guards a whole API against double clicks: each address may send
// one request in 3 s or, with -per-path, one a second to each path. The refusal
// has the API's own error format.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/weirlimit/weir"
)

func newLimiter(perPath bool) (*weir.Limiter, error) {
	rule := weir.Rule{
		Name:     "double-click",
		Limit:    weir.Rates("1/3s"),
		Response: weir.Response{Status: 406, Body: `{"code":406,"message":"ACCESS LIMIT"}`},
	}
	if perPath {
		rule.Key, rule.Limit = []string{"ip", "path"}, weir.Rates("1/1s")
	}
	return weir.New(weir.Config{Rules: []weir.Rule{rule}})
}

func routes(limiter *weir.Limiter) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/orders", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "orders") })
	mux.HandleFunc("/users", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "users") })
	return limiter.Handler(mux)
}

func main() {
	addr := flag.String("listen", "127.0.0.1:8080", "where to listen")
	perPath := flag.Bool("per-path", false, "allow one request a second to each path")
	flag.Parse()

	limiter, err := newLimiter(*perPath)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("try twice: curl -i http://%s/orders", *addr)
	server := &http.Server{Addr: *addr, Handler: routes(limiter), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
