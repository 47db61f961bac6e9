package admin

import (
	"cmp"
	"embed"
	"io/fs"
	"net/http"
	"path"
)

//go:embed dashboard
var dashboard embed.FS

// contentPolicy lets the page load only its own files, and forbids it to make
// markup out of a string.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// contentTypes is fixed, since package mime asks the system, and Windows may
// call a script plain text.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// serveDashboard needs no token: the files hold no data, and the page must
// load before it can ask for one.
func serveDashboard(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(r.PathValue("file"), "index.html")
	content, err := fs.ReadFile(dashboard, "dashboard/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	w.Write(content)
}
