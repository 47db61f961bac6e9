package redis

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/rueidis"
)

// Credentials say who connects to Redis. An empty Username is the default user.
type Credentials struct{ Username, Password string }

// renewInterval is how often an open connection presents its credentials anew,
// since a host may drop one whose token has expired.
const renewInterval = time.Minute

// authenticate returns the credentials for a connection.
func (l *link) authenticate(to rueidis.AuthCredentialsContext) (rueidis.AuthCredentials, error) {
	if _, ok := to.Address.(sentinelAddr); ok {
		sentinel := &l.target.client.Sentinel
		return rueidis.AuthCredentials{Username: sentinel.Username, Password: sentinel.Password}, nil
	}
	ctx, cancel := context.WithTimeout(l.life, l.patience())
	defer cancel()
	if given, err := l.credentials(ctx); err == nil {
		l.lastCredentials.Store(&given)
	} else if l.lastCredentials.Load() == nil {
		return rueidis.AuthCredentials{}, notSentError{fmt.Errorf("getting the credentials: %w", err)}
	} else {
		l.complain("getting the credentials for Redis failed, so the last ones are used", err)
	}
	last := l.lastCredentials.Load()
	return rueidis.AuthCredentials{Username: last.Username, Password: last.Password, RefreshAfter: time.Now().Add(l.renewInterval)}, nil
}
