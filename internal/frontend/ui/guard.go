package ui

import (
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/cellactor/cellactor/internal/system/loopback"
)

// policy lets the page load only from its own origin, and parse no text as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var headers = map[string]string{
	"Content-Security-Policy":      policy,
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
}

const noToken = `This address lacks the token of this cellactor ui, which is new at each start.
Open the URL that cellactor ui printed. To see the view of a link, paste the link into that page's field "Go to".`

// guard passes on the GETs whose path starts with the token, and strips the token. A cookie would be
// unsafe, as a browser sends it to every port of the machine.
func guard(token string, next http.Handler) http.Handler {
	next = http.StripPrefix("/"+token, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		given, _, hasSlash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case !loopback.Is(r.Host): // This stops DNS rebinding. Any port is allowed, for a tunnel.
			http.Error(w, "this page is served only as localhost or a loopback address", http.StatusMisdirectedRequest)
		case subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1:
			http.Error(w, noToken, http.StatusForbidden)
		case r.Method != http.MethodGet:
			w.Header().Set("Allow", http.MethodGet)
			http.Error(w, "this page is read-only", http.StatusMethodNotAllowed)
		case !hasSlash: // The page's own addresses are relative.
			http.Redirect(w, r, "/"+token+"/", http.StatusFound)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
