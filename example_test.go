package weir_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/weirlimit/weir"
)

func ExampleLimiter_Limit() {
	lim, err := weir.New(weir.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer lim.Close()

	search := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "results") })
	mux := http.NewServeMux()
	mux.Handle("GET /search", lim.Limit("search", "2/h")(search))

	for range 3 {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/search", nil))
		fmt.Println(w.Code, w.Header().Get("RateLimit-Policy"))
	}
	// Output:
	// 200 "search";q=2;w=3600
	// 200 "search";q=2;w=3600
	// 429 "search";q=2;w=3600
}

func ExampleLimiter_Allow() {
	lim, err := weir.New(weir.Config{Rules: []weir.Rule{
		{Name: "sms", Direct: true, Limit: weir.Rates("2/h", "10/d")},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer lim.Close()

	for range 3 {
		d, err := lim.Allow(context.Background(), "sms", "+15550100")
		fmt.Println(d.Allowed, d.Remaining, err)
	}
	// Output:
	// true 1 <nil>
	// true 0 <nil>
	// false 0 <nil>
}
