package weir_test

import (
	"testing"

	"github.com/weirlimit/weir"
)

func TestQueryNamesThatOnlyPHPReadsNeverHelp(t *testing.T) {
	s := siteWith(t,
		weir.Rule{Name: "search", When: []weir.Condition{{Query: map[string]string{"s": "*"}}, {Query: map[string]string{"post_type": "product"}}}, Limit: weir.Rates("1/h")},
		weir.Rule{Name: "posts", Match: list("POST /"), Unless: []weir.Condition{{Query: map[string]string{"wc-api": "pay"}}}, Limit: weir.Rates("1/h")})
	s.expect(200, "/?s=shoes")
	for _, query := range list("+s=a", "%20%20s=a", "s%00x=a", "s[]=a", "s%5B0%5D=a", "post.type=product", "post+type=product", "post[type=product") {
		s.expect(429, "/?"+query)
	}
	for _, query := range list("s+=a", "s.x=a", "s[=a", "x[s]=a", "post.type=page") {
		s.expect(200, "/?"+query)
	}
	s.expect(200, "POST /")
	s.expect(200, "POST /?wc-api=pay")
	s.expect(429, "POST /?+wc-api=pay")
	s.expect(429, "POST /?wc-api=pay&+wc-api=other")
}
