package check

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/policy"
)

// question is the body of /v1/check and /v1/report. A pointer tells a field
// that is left out from one that is wrongly empty.
type question struct {
	IP      string                 `json:"ip"`
	Method  string                 `json:"method"`
	Host    string                 `json:"host"`
	Path    string                 `json:"path"`
	Headers map[string]headerLines `json:"headers"`
	Values  map[string]string      `json:"values"`
	Rule    *string                `json:"rule"`
	Rules   []string               `json:"rules"`
	Key     string                 `json:"key"`
	Cost    *int64                 `json:"cost"`
	Status  *int                   `json:"status"`
}

// headerLines is one string or a list of them.
type headerLines []string

func (lines *headerLines) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[]string)(lines))
	}
	*lines = headerLines{""}
	return json.Unmarshal(data, &(*lines)[0])
}

// shapes has the fields that are not strings.
var shapes = map[string]string{
	"headers": "an object of strings, or of lists of strings",
	"values":  "an object of strings",
	"rules":   "a list of names",
	"cost":    "a positive whole number",
	"status":  "an HTTP status, as a number",
}

func parseQuestion(body []byte) (*question, error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	var q *question
	err := decoder.Decode(&q)
	mismatch, wrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case wrongType && mismatch.Field != "":
		field, _, _ := strings.Cut(mismatch.Field, ".")
		return nil, badQuestion("%q must be %s; found %.40s", field, cmp.Or(shapes[field], "a string"), mismatch.Value)
	case wrongType, errors.Is(err, io.EOF), err == nil && q == nil:
		return nil, badQuestion(`the question must be a JSON object, such as {"rule":"sms","key":"alice"}`)
	case err != nil:
		return nil, badQuestion("the question cannot be read: %.120s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, badQuestion("there is more text after the question")
	}
	return q, nil
}

func (q *question) request() (engine.Request, error) {
	header := q.header()
	req := engine.Request{
		Method: q.Method, Host: cmp.Or(q.Host, header.Get("Host")), Header: policy.HeaderMap(header), Values: q.Values, Rules: q.Rules, Key: q.Key,
	}
	req.SetTarget(q.Path)
	switch {
	case q.Rule != nil && q.Rules != nil:
		return req, badQuestion(`give "rule" or "rules", not both`)
	case q.Rule != nil:
		req.Rules = []string{*q.Rule}
	case q.Rules != nil && len(q.Rules) == 0:
		return req, badQuestion(`"rules" is empty; name a rule, or leave it out to apply those that match`)
	}
	if q.Cost != nil {
		if req.Cost = *q.Cost; req.Cost <= 0 {
			return req, badQuestion(`"cost" must be positive, not %d`, req.Cost)
		}
	}
	if req.Target != "" {
		req.Method = cmp.Or(req.Method, http.MethodGet)
	}
	var err error
	req.Addr, err = parseClient(`"ip"`, q.IP)
	return req, err
}

func (q *question) header() http.Header {
	header := make(http.Header, len(q.Headers))
	for name, lines := range q.Headers {
		name = http.CanonicalHeaderKey(name)
		header[name] = append(header[name], lines...)
	}
	return header
}
