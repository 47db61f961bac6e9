package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weirlimit/weir"
)

func TestRouters(t *testing.T) {
	for name, newRouter := range routers {
		t.Run(name, func(t *testing.T) {
			lim, err := weir.New(config)
			if err != nil {
				t.Fatal(err)
			}
			defer lim.Close()
			router := newRouter(lim)
			for i, step := range []struct {
				target string
				status int
			}{
				{"/search", 200}, {"/search", 200}, {"/search", 429},
				{"/items/1", 200}, {"/items/2", 200}, {"/items/1", 429},
				{"/login", 401}, {"/login", 401}, {"/login", 429},
				{"/missing", 404}, {"/items/3", 200}, {"/items/4", 429},
			} {
				w := httptest.NewRecorder()
				router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, step.target, nil))
				served := strings.Contains(w.Body.String(), "hello")
				if w.Code != step.status || served != (w.Code == http.StatusOK) || w.Result().Header.Get("RateLimit") == "" {
					t.Errorf("step %d, %s: want %d, got %d %v %s", i+1, step.target, step.status, w.Code, w.Header(), w.Body)
				}
			}
		})
	}
}
