// Package envoy serves envoy.service.ratelimit.v3.RateLimitService. One unary
// method takes too little of gRPC and of Envoy's protos to link either: the tests
// in contrib/grpc hold it to the client that is generated from them.
package envoy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/weirlimit/weir/internal/engine"
)

const method = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"

// maxMessage has room for several descriptors that each repeat a large header.
const maxMessage = 1 << 20

// A message follows a flag for compression and four bytes of length.
const prefixSize = 5

// Code is a gRPC status.
type Code int

// The codes of questions that get no answer.
const (
	InvalidArgument   Code = 3
	PermissionDenied  Code = 7
	ResourceExhausted Code = 8
	Unimplemented     Code = 12
	Unavailable       Code = 14
)

// Fault is why a question gets no answer.
type Fault struct {
	Code  Code
	Cause string
}

func (f *Fault) Error() string { return f.Cause }

func faultf(code Code, format string, args ...any) error {
	return &Fault{code, fmt.Sprintf(format, args...)}
}

// IsCall reports whether r is a gRPC call.
func IsCall(r *http.Request) bool {
	return r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// Serve answers a call. After an error it has charged and written nothing.
func Serve(eng *engine.Engine, w http.ResponseWriter, r *http.Request) error {
	if r.URL.Path != method {
		return faultf(Unimplemented, "the only method here is %s", method)
	}
	message, err := readMessage(r.Body)
	if err != nil {
		return err
	}
	q, err := parseQuestion(message)
	if err != nil {
		return err
	}
	reply, err := q.answer(r.Context(), eng, make([]byte, prefixSize, 512))
	if err != nil {
		return err
	}
	binary.BigEndian.PutUint32(reply[1:], uint32(len(reply)-prefixSize))
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	_, _ = w.Write(reply) // fails only if the caller has left
	return nil
}

// Fail ends a call with an error's [Fault], or else as unavailable.
func Fail(w http.ResponseWriter, err error) {
	f, ok := errors.AsType[*Fault](err)
	if !ok {
		f = &Fault{Unavailable, "no decision could be made"}
	}
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(f.Code)))
	w.Header().Set("Grpc-Message", url.PathEscape(f.Cause))
}

func readMessage(body io.Reader) ([]byte, error) {
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(body, prefix[:]); err != nil {
		return nil, faultf(InvalidArgument, "the call has no message")
	}
	size := binary.BigEndian.Uint32(prefix[1:])
	switch {
	case prefix[0] != 0:
		return nil, faultf(Unimplemented, "the question is compressed; send it as it is")
	case size > maxMessage:
		return nil, faultf(ResourceExhausted, "the question is over 1 MB")
	}
	message, err := io.ReadAll(io.LimitReader(body, int64(size)))
	if err != nil || len(message) < int(size) {
		return nil, faultf(InvalidArgument, "the question did not arrive whole")
	}
	return message, nil
}
