package main

import (
	"io"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/weirlimit/weir"
)

func chiRouter(lim *weir.Limiter) http.Handler {
	hello := func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "hello\n") }

	router := chi.NewRouter()
	router.Use(lim.Handler)
	router.With(lim.Limit("search", "2/m")).Get("/search", hello)
	router.With(lim.Route(perItem)).Get("/items/{id}", hello)
	router.Get("/login", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	return router
}
