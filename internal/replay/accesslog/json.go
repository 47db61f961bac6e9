package accesslog

import (
	"github.com/buger/jsonparser"
)

// readJSON reads a flat object, or Caddy's or Cloudflare's nested one. Of a line
// that is cut off it reads the fields that are whole, and fails.
func (r *record) readJSON(line []byte) error {
	r.reset(nginx)
	r.isJSON = true
	return jsonparser.ObjectEach(line, r.readField)
}

func (r *record) readField(name, value []byte, kind jsonparser.ValueType, _ int) error {
	switch kind {
	case jsonparser.Object:
		return r.readObject(name, value)
	case jsonparser.Array:
		return nil
	case jsonparser.Null:
		value = nil
	}
	m := meaningOf(name)
	r.set(&m, name, value)
	return nil
}

func (r *record) readObject(name, object []byte) error {
	switch string(name) {
	case "request":
		r.maker = caddy
		return jsonparser.ObjectEach(object, func(name, value []byte, kind jsonparser.ValueType, _ int) error {
			if kind == jsonparser.Object && string(name) == "headers" {
				r.allHeaders = true
				return r.readNamed(Header, value)
			}
			if m := meaningOf(name); kind == jsonparser.String {
				r.set(&m, nil, value)
			}
			return nil
		})
	case "RequestHeaders":
		return r.readNamed(Header, object)
	case "resp_headers":
		return r.readNamed(AnswerHeader, object)
	case "Cookies":
		return r.readNamed(Cookie, object)
	}
	return nil
}

// readNamed reads an object of texts, or of lists of them.
func (r *record) readNamed(of Kind, object []byte) error {
	return jsonparser.ObjectEach(object, func(name, value []byte, kind jsonparser.ValueType, _ int) (err error) {
		switch {
		case kind != jsonparser.Array:
			r.named = append(r.named, namedText{of, name, value})
		case string(value) == "[]": // as older Caddys hide a header
			r.named = append(r.named, namedText{of, name, []byte(redacted)})
		default:
			_, err = jsonparser.ArrayEach(value, func(text []byte, _ jsonparser.ValueType, _ int, _ error) {
				r.named = append(r.named, namedText{of, name, text})
			})
		}
		return err
	})
}
