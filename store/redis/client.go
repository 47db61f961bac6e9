package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"regexp"
	"time"

	"github.com/redis/rueidis"
)

func (l *link) options() rueidis.ClientOption {
	opts := l.target.client
	opts.DialCtxFn = l.dial
	opts.DisableCache, opts.DisableRetry = true, true
	// Batching does the work of a pipeline, and a caller that has a connection
	// to itself reads its reply without help from other goroutines.
	opts.DisableAutoPipelining, opts.PipelineMultiplex = true, -1
	opts.ReadBufferEachConn, opts.WriteBufferEachConn, opts.RingScaleEachConn = 32<<10, 32<<10, 6
	// Spare connections are closed before Redis or a firewall would drop them unseen.
	opts.BlockingPoolCleanup, opts.BlockingPoolMinSize = 20*time.Second, 1
	opts.ClientSetInfo = rueidis.DisableClientSetInfo
	opts.Dialer.Timeout, opts.ConnWriteTimeout = l.patience(), 2*l.patience()
	opts.Sentinel.Dialer = net.Dialer{Timeout: l.patience()}
	// Neither a frozen primary nor a missed announcement causes a redirection.
	opts.Sentinel.TopologyRefreshInterval, opts.ClusterOption.ShardsRefreshInterval = time.Second, time.Second
	opts.ClusterOption.MaxMovedRedirections = 8
	return opts
}

// socketDeadline is a context with a deadline but no timer. That is all the
// client needs for a call, since it sets the deadline on the socket.
type socketDeadline struct {
	context.Context
	at time.Time
}

func (c *socketDeadline) Deadline() (time.Time, bool) { return c.at, true }

func (c *socketDeadline) Err() error {
	if time.Until(c.at) <= 0 {
		return context.DeadlineExceeded
	}
	return nil
}

// dial opens a connection that ends with the store, so that Close never waits
// for a Redis that does not answer.
func (l *link) dial(ctx context.Context, addr string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(l.patience())
	}
	ctx, cancel := context.WithDeadline(l.life, deadline)
	defer cancel()
	dial := dialer.DialContext
	if config != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext
	}
	conn, err := dial(ctx, l.target.network, addr)
	if err != nil {
		return nil, err
	}
	return mortalConn{conn, context.AfterFunc(l.life, func() { _ = conn.Close() })}, nil
}

type mortalConn struct {
	net.Conn
	release func() bool
}

func (c mortalConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// passing matches the errors of a Redis that is rightly addressed but unwell.
var passing = regexp.MustCompile(`\b(LOADING|BUSY|READONLY|OOM|MISCONF|NOREPLICAS|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK)\b|max number of clients`)

// rejects reports whether err will last until someone changes a setting.
func rejects(err error) bool {
	if reply, ok := errors.AsType[*rueidis.RedisError](err); ok {
		return !passing.MatchString(reply.Error())
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	alert, ok := errors.AsType[*net.OpError](err)
	return untrusted || notTLS || ok && alert.Op == "remote error"
}
