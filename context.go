package weir

import (
	"context"
	"maps"
	"net/netip"
)

type valuesKey struct{}

// WithValue returns a context in which "value:NAME" keys, conditions and plans
// see value under name. Call it in authentication that runs before the middleware.
func WithValue(ctx context.Context, name, value string) context.Context {
	values := map[string]string{}
	maps.Copy(values, valuesOf(ctx))
	values[name] = value
	return context.WithValue(ctx, valuesKey{}, values)
}

func valuesOf(ctx context.Context) map[string]string {
	values, _ := ctx.Value(valuesKey{}).(map[string]string)
	return values
}

// ClientAddr returns the client of the request that the middleware admitted
// with this context, or the zero address if there is none.
func ClientAddr(ctx context.Context) netip.Addr {
	if v := visitOf(ctx); v != nil {
		return v.addr
	}
	return netip.Addr{}
}
