package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weirlimit/weir/config"
)

func TestKeyPartsWithoutBracketsAreRefused(t *testing.T) {
	for _, key := range []string{"value:user, ip", "query:a,ip", "cookie:sid, header:X-Key"} {
		_, err := config.Parse("weir.yaml", []byte("rules:\n- name: a\n  limit: 1/s\n  key: "+key))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "weir.yaml:4:") || !strings.Contains(got, "list") {
			t.Errorf("%s: got %s", key, got)
		}
	}
}

func TestPatternWithoutItsFirstSlashIsPointedOut(t *testing.T) {
	for field, warned := range map[string]bool{
		"match: POST api/login": true, "except: [/a, static/**]": true, "count: {match: wp-admin/**}": true,
		"match: POST /api/login": false, "match: api.example/login": false, "match: localhost:80/a": false, "match: '*/a'": false,
	} {
		file, err := config.Parse("weir.yaml", []byte("rules:\n- name: a\n  limit: 1/s\n  "+field))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(file.Warnings()); strings.Contains(got, "weir.yaml:4:") != warned {
			t.Errorf("%s: got %s", field, got)
		}
	}
}
