// One-handler marks a single handler with a limit, 10 requests in 10 s for each
// address and URL, and leaves its neighbours alone.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/weirlimit/weir"
)

func routes(limiter *weir.Limiter) http.Handler {
	hot := limiter.Route(weir.Rule{Name: "hot", Key: []string{"ip", "path"}, Limit: weir.Rates("10/10s")})

	mux := http.NewServeMux()
	mux.Handle("GET /items/{id}", hot(http.HandlerFunc(showItem)))
	mux.HandleFunc("GET /about", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "never limited") })
	return mux
}

func showItem(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "item %q\n", r.PathValue("id")) }

func main() {
	addr := flag.String("listen", "127.0.0.1:8080", "where to listen")
	flag.Parse()

	limiter, err := weir.New(weir.Config{})
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("try: weir probe http://%s/items/1", *addr)
	server := &http.Server{Addr: *addr, Handler: routes(limiter), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
