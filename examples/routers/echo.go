package main

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/weirlimit/weir"
)

func echoRouter(lim *weir.Limiter) http.Handler {
	hello := func(c *echo.Context) error { return c.String(http.StatusOK, "hello\n") }

	e := echo.New()
	e.GET("/search", hello, echo.WrapMiddleware(lim.Limit("search", "2/m")))
	e.GET("/items/:id", hello, echo.WrapMiddleware(lim.Route(perItem)))
	e.GET("/login", func(*echo.Context) error { return echo.ErrUnauthorized })
	// Echo writes a returned error after its middleware has finished, so rules
	// that count statuses must be outside it.
	return lim.Handler(e)
}
