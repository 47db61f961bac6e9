package check_test

import (
	"io"
	"strings"
	"testing"
	"time"
)

const apiRules = `
deny: 192.0.2.66
rules:
  - {name: sms, direct: true, limit: 3/m}
  - {name: user, direct: true, key: "value:user", limit: 1/m}
  - {name: search, match: "GET api.example/search", when: {query: {q: "*"}}, key: "header:X-Api-Key", limit: 1/m}
  - {name: login, match: POST /login, count: {status: 401}, limit: 2/m, ban: 100s}
  - {name: posts, match: POST /**, limit: 9/m}
`

func startAPI(t *testing.T) (*listener, client) {
	t.Helper()
	l := startListener(t, apiRules)
	return l, clientOf(t, l.url, "127.0.0.1")
}

func TestCheckByKey(t *testing.T) {
	l, c := startAPI(t)
	c.post("/v1/check", `{"rule":"sms","key":"alice","cost":3}`).want(200, "Content-Type: application/json").wantBody(
		`{"allowed":true,"status":200,"rule":"sms","remaining":0,"retry_after":0,` +
			`"headers":{"RateLimit":"\"sms\";r=0;t=60","RateLimit-Policy":"\"sms\";q=3;w=60"},"body":"","degraded":false,` +
			`"usage":[{"rule":"sms","limit":3,"window":60,"used":3,"remaining":0,"reset":60,"shadow":false}],"receipt":""}` + "\n")
	l.advance(20500 * time.Millisecond)
	refusal := c.post("/v1/check", `{"rule":"sms","key":"alice"}`).want(200)
	refusal.wantText(`{"allowed":false,"status":429,"rule":"sms","remaining":0,"retry_after":40,`)
	refusal.wantText(`"Content-Type":"application/problem+json"`)
	refusal.wantText(`"Retry-After":"40"},"body":"{\"title\":\"Too Many Requests\"`)
	c.post("/v1/check", `{"rule":"sms","key":"bob"}`).wantText(`"remaining":2`)
}

func TestCheckByRequest(t *testing.T) {
	_, c := startAPI(t)
	for _, step := range [][2]string{
		{`{"ip":"192.0.2.1","method":"GET","host":"api.example","path":"/search?q=a","headers":{"x-api-key":"k"}}`, `"status":200,"rule":"search"`},
		{`{"ip":"192.0.2.2","path":"/Search/?q=b","headers":{"X-API-KEY":["k"],"host":"API.example:80"}}`, `"status":429`},
		{`{"ip":"192.0.2.2","host":"api.example","path":"/search","headers":{"X-Api-Key":"k"}}`, `"status":200,"rule":"","remaining":-1`},
		{`{"ip":"[::ffff:192.0.2.66]:80","path":"/"}`, `"status":403`},
	} {
		c.post("/v1/check", step[0]).want(200).wantText(step[1])
	}
}

func TestCheckChargesAllNamedRulesOrNone(t *testing.T) {
	_, c := startAPI(t)
	const both = `{"rules":["sms","user"],"ip":"192.0.2.1","values":{"user":"alice"}}`
	c.post("/v1/check", both).wantText(`"allowed":true`)
	c.post("/v1/check", both).wantText(`"status":429,"rule":"user"`)
	c.post("/v1/check", `{"rule":"sms","ip":"192.0.2.1"}`).wantText(`"remaining":1`)
}

func TestOnlyReportedFailuresCount(t *testing.T) {
	_, c := startAPI(t)
	const login = `{"ip":"192.0.2.1","method":"POST","path":"/login"`
	for _, status := range []string{"200", "401", "200", "500", "401"} {
		c.post("/v1/check", login+"}").wantText(`"allowed":true`)
		c.post("/v1/report", login+`,"status":`+status+"}").want(204)
	}
	c.post("/v1/check", login+"}").wantText(`"status":403,"rule":"login","remaining":0,"retry_after":100`)
	// Of its 9, "posts" has been charged for five checks and no report.
	c.post("/v1/check", `{"ip":"192.0.2.1","method":"POST","path":"/"}`).wantText(`"rule":"posts","remaining":3`)
}

func TestBadQuestionsChargeNothing(t *testing.T) {
	l, c := startAPI(t)
	for question, cause := range map[string]string{
		``:                         "must be a JSON object",
		`null`:                     "must be a JSON object",
		`[]`:                       "must be a JSON object",
		`rule=sms&key=a`:           "cannot be read",
		`{"rule":"sms","key":"a"`:  "cannot be read",
		`{"rule":"sms"}`:           "needs a key",
		`{"rule":"","key":"a"}`:    "no rule named",
		`{"key":"a"}`:              "needs the name of its rule",
		`{"rules":[],"ip":"::1"}`:  "is empty",
		`{"rules":"sms"}`:          "a list of names",
		`{"rule":"sms","key":5}`:   `\"key\" must be a string`,
		`{"values":{"user":5}}`:    "an object of strings",
		`{"headers":{"Accept":5}}`: "lists of strings",

		`{"method":"POST","path":"/"}`:                 "address",
		`{"rule":"sms","key":"a"}{}`:                   "more text",
		`{"rules":["sms","smss"],"key":"a"}`:           `no rule named \"smss\"`,
		`{"rule":"sms","rules":["user"],"key":"a"}`:    "not both",
		`{"rule":"sms","key":"a","weight":2}`:          `unknown field \"weight\"`,
		`{"rule":"sms","key":"a","status":200}`:        "/v1/report",
		`{"rule":"sms","key":"a","ip":"192.0.2.256"}`:  "not an IP address",
		`{"rule":"sms","key":"a","ip":"192.0.2.0/24"}`: "not an IP address",
		`{"rule":"sms","key":"a","cost":0}`:            "must be positive",
		`{"rule":"sms","key":"a","cost":-1}`:           "must be positive",
		`{"rule":"sms","key":"a","cost":1.5}`:          "a whole number",
		`{"rule":"sms","key":"a","cost":1e30}`:         "a whole number",
		`{"rule":"sms","key":"a","cost":4}`:            "can never fit",
		`{"rule":"sms","key":"a","max_wait":-1}`:       "a number of seconds",
		`{"rule":"sms","key":"a","hold":3601}`:         "from 0 to 3600",
		`{"rule":"sms","key":"a","receipt":"r"}`:       "/v1/report",
		`{"rule":"sms","key":"a","costs":{"smss":1}}`:  "smss",
	} {
		c.post("/v1/check", question).want(400, "Content-Type: application/problem+json").wantText(cause)
	}
	c.post("/v1/report", `{"rule":"login","ip":"::1"}`).want(400).wantText("is missing")
	c.post("/v1/report", `{"rule":"login","ip":"::1","status":99}`).want(400).wantText("not an HTTP status")
	c.post("/v1/report", `{"rule":"logon","ip":"::1","status":401}`).want(400).wantText("no rule named")
	c.post("/v1/report", `{"rule":"sms","key":"a","status":401}`).want(400).wantText("counts no status")
	c.get("/v1/check").want(405, "Allow: POST")
	c.get("/v2/check").want(404)
	l.wantDecided(t)
	c.post("/v1/check", `{"rule":"sms","key":"a"}`).wantText(`"remaining":2`)
}

func TestQuestionsAreCappedAt64KB(t *testing.T) {
	l, c := startAPI(t)
	const question = `{"rule":"sms","key":"a"}`
	largest := question + strings.Repeat(" ", 64<<10-len(question))
	c.post("/v1/check", largest+" ").want(413).wantText("64 KB")
	chunked, err := c.http.Post(l.url+"/v1/check", "", io.MultiReader(strings.NewReader(largest+" ")))
	must(t, err)
	replyOf(t, "chunked", chunked).want(413)
	c.post("/v1/check", largest).want(200).wantText(`"remaining":2`)
}

func FuzzQuestion(f *testing.F) {
	f.Add(`{"rule":"sms","key":"a","cost":2}`)
	f.Add(`{"ip":"::1","method":"POST","host":"h","path":"/login?a","headers":{"a":["b"],"c":null},"values":{"d":"e"},"status":401}`)
	l := startListener(f, apiRules)
	f.Fuzz(func(t *testing.T, question string) {
		for _, path := range []string{"/v1/check", "/v1/report"} {
			if r := clientOf(t, l.url, "127.0.0.1").post(path, question); r.status >= 500 || len(r.body) > 2000 {
				t.Errorf("%s answered %d: %s", path, r.status, r.body)
			}
		}
	})
}
