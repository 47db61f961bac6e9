package config_test

import (
	"strings"
	"testing"

	"github.com/weirlimit/weir/config"
)

func TestServingRefusesWhatWouldSilentlyDoSomethingElse(t *testing.T) {
	const gateway = "gateway: {upstream: http://127.0.0.1:3000}\n"
	const byValue = "rules: [{name: a, key: [ip, value:account], limit: 1/m}]\n"
	for text, want := range map[string]string{
		gateway + byValue: "weir.yaml:2: rules[0].key[1]: nothing gives the gateway value:account",
		gateway + "rules: [{name: a, unless: {value: {role: admin}}, limit: 1/m}]":          `rules[0].unless[0].value: nothing gives the gateway the value "role"`,
		gateway + "client: {header: X-Real-IP}":                                             "add client.trusted_proxies",
		gateway + `rules: [{name: a, unless: {header: {X-Token: "${TOKEN}"}}, limit: 1/m}]`: "weir.yaml:2: rules[0].unless.header.X-Token: ${TOKEN} is read from the environment only",
		"gateway:\n  upstream: http://${APP}:3000":                                          "weir.yaml:2: gateway.upstream: ${APP} is read",
		"check: {}\nrules:\n- name: a\n  limit: ${LIMIT}":                                   "weir.yaml:4: rules[0].limit: ${LIMIT} is read",
		gateway + "rules: [{name: a, limit: 10000/M}]":                                      "a minute or a month",

		byValue:                           "",
		gateway + "check: {}\n" + byValue: "",
		gateway + "client: {header: X-Real-IP, trusted_proxies: private}":                                     "",
		gateway + `rules: [{name: a, limit: 1/m, response: {body: "${s}"}, when: {query: {q: "*${jndi:*"}}}]`: "",
	} {
		file, err := config.Parse("weir.yaml", []byte(text))
		if err == nil {
			err = file.ValidateServing()
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for:\n%s", err, want, text)
		}
	}
}
