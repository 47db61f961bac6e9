package weir

import (
	"bytes"
	"io"
	"net/http"

	"github.com/weirlimit/weir/internal/policy"
)

// Gather implements policy.Body. The handler's request gets a body that gives
// what was read, and then the rest or the error that ended it.
func (v *visit) Gather() (body []byte, tooLarge bool, err error) {
	r := v.request
	if r.Body == nil || r.Body == http.NoBody || r.ContentLength > policy.MaxBody {
		return nil, r.ContentLength > policy.MaxBody, nil
	}
	body, err = io.ReadAll(io.LimitReader(r.Body, policy.MaxBody+1))
	var rest io.Reader = r.Body
	if err != nil {
		rest = failedReader{err}
	}
	v.request = r.WithContext(r.Context())
	v.request.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body), rest), r.Body}
	return body, len(body) > policy.MaxBody, err
}

type failedReader struct{ err error }

func (f failedReader) Read([]byte) (int, error) { return 0, f.err }
