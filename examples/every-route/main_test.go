package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

const refusal = `{"code":406,"message":"ACCESS LIMIT"}`

type step struct {
	after      time.Duration
	from, path string
	status     int
}

func TestEveryRoute(t *testing.T) {
	for perPath, steps := range map[bool][]step{
		false: {
			{0, "192.0.2.1", "/orders", 200},
			{0, "192.0.2.1", "/users", 406},
			{0, "192.0.2.2", "/orders", 200},
			{2999 * time.Millisecond, "192.0.2.1", "/orders", 406},
			{time.Millisecond, "192.0.2.1", "/orders", 200},
		},
		true: {
			{0, "192.0.2.1", "/orders", 200},
			{0, "192.0.2.1", "/users", 200},
			{999 * time.Millisecond, "192.0.2.1", "/orders", 406},
			{time.Millisecond, "192.0.2.1", "/orders", 200},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			limiter, err := newLimiter(perPath)
			if err != nil {
				t.Fatal(err)
			}
			defer limiter.Close()
			for _, step := range steps {
				time.Sleep(step.after)
				w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, step.path, nil)
				r.RemoteAddr = step.from + ":1234"
				routes(limiter).ServeHTTP(w, r)
				if w.Code != step.status || (w.Body.String() == refusal) != (step.status == 406) {
					t.Errorf("per path %t, %+v: got %d %s", perPath, step, w.Code, w.Body)
				}
			}
		})
	}
}
