package admin_test

import (
	"log"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/admin"
)

func Example() {
	limiter, err := weir.New(weir.Config{Rules: []weir.Rule{{Name: "all", Limit: weir.Rates("100/m")}}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	panel := admin.New(limiter, admin.Options{Prefix: "/weir", Token: os.Getenv("WEIR_ADMIN_TOKEN")})
	defer panel.Close()
	prometheus.MustRegister(panel.Collector())

	// The panel stays outside the limiter, so that no rule or ban locks its operator out.
	mux := http.NewServeMux()
	mux.Handle("/weir/", panel)
	mux.Handle("/", limiter.Handler(http.FileServer(http.Dir("public"))))
	log.Print(http.ListenAndServe(":8080", mux))
}
