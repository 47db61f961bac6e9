// Package listen runs HTTP listeners that start together and drain together.
package listen

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirlimit/weir/internal/quietlog"
)

const (
	maxHeaderBytes = 64 << 10
	// idleTimeout outlasts that of common load balancers, so that they close first.
	idleTimeout = 2 * time.Minute
	// bodyTimeout bounds the reading of a request's body, unless its handler
	// sets deadlines of its own.
	bodyTimeout = time.Minute
)

// Listener is a handler and where to serve it.
type Listener struct {
	Name    string // for logs and errors
	Addr    string
	Handler http.Handler
	TLS     *tls.Config // nil for plain HTTP
	// HeaderTimeout bounds the wait for a request's headers. The default is 10s.
	HeaderTimeout time.Duration
}

// Group is some listeners whose ports are open.
type Group struct {
	servers []*server
	logger  *slog.Logger
	// active counts requests, since Server.Shutdown forgets upgraded connections.
	active atomic.Int64
}

type server struct {
	http.Server
	name   string
	scheme string
	socket net.Listener
}

// Open opens the port of every listener, or of none. Serve must follow.
func Open(logger *slog.Logger, listeners ...Listener) (*Group, error) {
	g := &Group{logger: logger}
	for _, l := range listeners {
		socket, err := net.Listen("tcp", l.Addr)
		if err != nil {
			for _, s := range g.servers {
				_ = s.socket.Close()
			}
			return nil, fmt.Errorf("the %s listener: %w", l.Name, err)
		}
		g.servers = append(g.servers, g.newServer(l, socket))
	}
	return g, nil
}

func (g *Group) newServer(l Listener, socket net.Listener) *server {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	scheme := "http"
	if l.TLS != nil {
		scheme = "https"
	}
	s := &server{name: l.Name, scheme: scheme, socket: socket, Server: http.Server{
		TLSConfig:                    l.TLS,
		Protocols:                    protocols,
		ReadHeaderTimeout:            cmp.Or(l.HeaderTimeout, 10*time.Second),
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		HTTP2:                        &http.HTTP2Config{WriteByteTimeout: bodyTimeout},
		DisableGeneralOptionsHandler: true, // "OPTIONS *" is limited like the rest
		ErrorLog:                     slog.NewLogLogger(quietlog.New(g.logger).With("listener", l.Name).Handler(), slog.LevelWarn),
	}}
	s.Handler = g.watched(l.Handler)
	return s
}

func (g *Group) watched(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.active.Add(1)
		defer g.active.Add(-1)
		if r.ContentLength != 0 && r.ProtoMajor == 1 {
			// The server reads the body even of a request that was refused.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // fails only on a closed connection
		}
		handler.ServeHTTP(w, r)
	})
}

// URL returns where the named listener can be reached, or "" if there is none.
func (g *Group) URL(name string) string {
	for _, s := range g.servers {
		if s.name == name {
			return s.scheme + "://" + s.socket.Addr().String()
		}
	}
	return ""
}

// Serve serves until ctx is done or a listener fails. Then it closes the ports
// and waits up to drain for requests to end, upgraded ones included, before it
// cuts off the rest.
func (g *Group) Serve(ctx context.Context, drain time.Duration) error {
	requests, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	failed := make(chan error, len(g.servers))
	for _, s := range g.servers {
		s.BaseContext = func(net.Listener) context.Context { return requests }
		g.logger.Info("listening", "listener", s.name, "url", g.URL(s.name))
		go func() { failed <- fmt.Errorf("the %s listener: %w", s.name, s.serve()) }()
	}
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	g.drain(drain)
	return err
}

func (s *server) serve() error {
	if s.scheme == "https" {
		return s.ServeTLS(s.socket, "", "")
	}
	return s.Serve(s.socket)
}

func (g *Group) drain(limit time.Duration) {
	g.logger.Info("draining", "requests", g.active.Load(), "limit", limit.String())
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var shutdowns sync.WaitGroup
	for _, s := range g.servers {
		shutdowns.Go(func() {
			if errors.Is(s.Shutdown(ctx), context.DeadlineExceeded) {
				g.logger.Warn("closing the connections that remain", "listener", s.name)
				_ = s.Close()
			}
		})
	}
	shutdowns.Wait()
	for g.active.Load() > 0 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
}
