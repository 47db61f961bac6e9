package config_test

import (
	"strings"
	"testing"

	"github.com/weirlimit/weir/config"
)

func TestAGreatManyEmptyValuesAreRefusedBeforeParsing(t *testing.T) {
	const entries = 70_000
	for _, text := range []string{
		"deny:\n" + strings.Repeat("  -\n", entries),
		"rules:\n" + strings.Repeat("- name: # none\n", entries),
		"rules: [" + strings.Repeat("{a},", entries) + "]",
		"rules: [{" + strings.Repeat("a: ,", entries) + "}]",
	} {
		if _, err := config.Parse("weir.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), "a great many") {
			t.Errorf("%.24q: got %v", text, err)
		}
	}
	if _, err := config.Parse("weir.yaml", []byte("deny:\n"+strings.Repeat("- ::1\n", entries))); err != nil {
		t.Error(err)
	}
}
