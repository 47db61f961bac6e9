// Package recipes holds the code and the rules files of docs/recipes.md.
package recipes

import (
	"net/http"
	"strings"

	"github.com/weirlimit/weir"
)

// GuardLogin tells the limiter whose account a login is for.
func GuardLogin(lim *weir.Limiter, login http.Handler) http.Handler {
	guarded := lim.Handler(login)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Spell the name as your user table does, or each spelling gets its own guesses.
		account := strings.ToLower(strings.TrimSpace(r.PostFormValue("user")))
		guarded.ServeHTTP(w, r.WithContext(weir.WithValue(r.Context(), "account", account)))
	})
}

// MaySendCode charges the phone number and the address together, or neither.
func MaySendCode(lim *weir.Limiter, r *http.Request, phone string) (weir.Decision, error) {
	return lim.Decide(r.Context(), weir.Request{
		Rules:  []string{"sms-phone", "sms-address"},
		Addr:   lim.ClientAddr(r),
		Values: map[string]string{"phone": phone},
	})
}
