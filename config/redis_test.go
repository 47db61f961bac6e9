package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weirlimit/weir/config"
	"github.com/weirlimit/weir/internal/testenv/redistest"
)

func TestFaultyRedisSettingsAreLocatedWithoutThePassword(t *testing.T) {
	for settings, want := range map[string]string{
		"redis: redis://:hunter2/x@host":           "weir.yaml:2: store.redis: the Redis URL is malformed",
		"redis: http://:hunter2@host":              "weir.yaml:2: store.redis: the Redis URL must begin",
		"prefix: a{b}":                             "weir.yaml:2: store.prefix:",
		"redis: redis://host\n  max_memory: 100KB": "weir.yaml:3: store.max_memory:",
	} {
		_, err := config.Parse("weir.yaml", []byte("store:\n  "+settings))
		if text := fmt.Sprint(err); !strings.HasPrefix(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%q: %v; want %q", settings, err, want)
		}
	}
}

func TestRedisSettingsReachTheStore(t *testing.T) {
	server := redistest.Start(t)
	const text = "store: {redis: %q, prefix: shop, timeout: 1m, max_memory: 1MB}\nrules: [{name: sms, direct: true, limit: 1/h}]"
	file, err := config.Parse("weir.yaml", fmt.Appendf(nil, text, server.URL()))
	if err != nil {
		t.Fatal(err)
	}
	lim, err := file.NewLimiter()
	if err != nil {
		t.Fatal(err)
	}
	defer lim.Close()
	if d, err := lim.Allow(t.Context(), "sms", "555"); err != nil || !d.Allowed || d.Degraded {
		t.Errorf("Allow = %+v, %v", d, err)
	}
	if keys, stats := server.Do("KEYS", "shop:*sms@*"), lim.Store().Stats(); len(keys) != 1 || stats.MaxBytes != file.Limiter.MaxMemory {
		t.Errorf("keys %q, stats %+v", keys, stats)
	}
}
