package recipes

import (
	"context"
	"net/http"

	"github.com/weirlimit/weir"
)

var plans = map[string][]weir.Rate{
	"paid":    weir.Rates("50/s", "100000/d"),
	"partner": weir.Rates("500/s"),
}

// Authenticator returns a request's customer and plan, or an empty customer.
type Authenticator func(*http.Request) (customer, plan string)

// GuardAPI limits each customer by plan, and each address before that.
func GuardAPI(lim *weir.Limiter, authenticate Authenticator, api http.Handler) http.Handler {
	byPlan := lim.Route(weir.Rule{
		Name:  "api",
		Key:   []string{"value:customer"},
		Limit: weir.Rates("5/s", "1000/d"), // the free plan
		Plan:  func(_ context.Context, req weir.Request) []weir.Rate { return plans[req.Values["plan"]] },
	})(api)

	return lim.Limit("api-address", "1000/s")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		customer, plan := authenticate(r)
		if customer == "" {
			http.Error(w, "unknown API key", http.StatusUnauthorized)
			return
		}
		ctx := weir.WithValue(weir.WithValue(r.Context(), "customer", customer), "plan", plan)
		byPlan.ServeHTTP(w, r.WithContext(ctx))
	}))
}
