// Package weir limits how often clients may call an HTTP API.
//
//	lim, err := weir.New(weir.Config{})
//	if err != nil {
//		log.Fatal(err)
//	}
//	defer lim.Close()
//	mux.Handle("GET /search", lim.Limit("search", "10/10s")(search))
//
// [Limiter.Limit] and [Limiter.Route] guard one handler, [Limiter.Handler]
// guards every request by the configured rules, and [Limiter.Allow] and
// [Limiter.Decide] answer for anything else. One decision charges every limit
// that applies, or none, and a refusal is not an error.
//
// Counts are kept in memory unless [Config.Store] says otherwise; package
// store/redis shares them across instances.
package weir
