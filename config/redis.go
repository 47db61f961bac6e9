package config

import (
	"strings"

	"github.com/weirlimit/weir/store"
	"github.com/weirlimit/weir/store/redis"
)

func (f *File) checkRedis() *Error {
	if err := redis.ValidatePrefix(f.Store.Prefix); err != nil {
		return f.Errorf("store.prefix", "%v", err)
	}
	if f.Store.Redis == "" {
		return nil
	}
	if bound := f.Limiter.MaxMemory; bound > 0 && bound < redis.MinMaxBytes {
		return f.Errorf("store.max_memory", "this is too small; with Redis give it at least %dKB", redis.MinMaxBytes>>10)
	}
	// LoadOffline leaves ${NAME} as it stands, so such a URL is judged on opening.
	if err := redis.ValidateURL(f.Store.Redis); err != nil && !strings.Contains(f.Store.Redis, "${") {
		return f.Errorf("store.redis", "%v", err)
	}
	return nil
}

func (f *File) openRedis() (store.Store, error) {
	shared, err := redis.New(redis.Options{
		URL: f.Store.Redis, Prefix: f.Store.Prefix, Timeout: f.Store.Timeout,
		MaxBytes: f.Limiter.MaxMemory, Logger: f.Limiter.Logger,
	})
	if err != nil {
		return nil, f.Errorf("store.redis", "%v", err)
	}
	return shared, nil
}
