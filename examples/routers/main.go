// Command routers serves the same limited site with chi or with Echo:
//
//	go run . chi
//	go run . echo
package main

import (
	"log"
	"net/http"
	"os"

	"github.com/weirlimit/weir"
)

var config = weir.Config{Rules: []weir.Rule{
	{Name: "all", Limit: weir.Rates("10/m")},
	{Name: "login", Match: []string{"/login"}, Count: weir.Count{Status: []int{401}}, Limit: weir.Rates("2/m")},
}}

var perItem = weir.Rule{Name: "item", Key: []string{"ip", "param:id"}, Limit: weir.Rates("1/m")}

var routers = map[string]func(*weir.Limiter) http.Handler{"chi": chiRouter, "echo": echoRouter}

func main() {
	if len(os.Args) != 2 || routers[os.Args[1]] == nil {
		log.Fatal("usage: routers chi|echo")
	}
	lim, err := weir.New(config)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:3000", routers[os.Args[1]](lim)))
}
