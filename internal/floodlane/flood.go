package floodlane

import (
	"bufio"
	"bytes"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	// headRoom bounds the head of a request that the lane answers.
	headRoom = 4 << 10
	// flushAt bounds the answers to pipelined requests that wait for one write.
	flushAt = 32 << 10
)

// flood is one connection's time in the lane. It is also the ResponseWriter of
// the refusal in hand.
type flood struct {
	guard       Guard
	remoteAddr  string
	idleTimeout time.Duration

	head   bytes.Reader
	parser *bufio.Reader // of head

	header http.Header
	status int
	body   bytes.Buffer
	out    bytes.Buffer // answers not yet written

	second time.Time // when date and the deadline were last renewed
	date   string
}

func newFlood(guard Guard, remoteAddr string, idleTimeout time.Duration) *flood {
	f := &flood{guard: guard, remoteAddr: remoteAddr, idleTimeout: idleTimeout, header: http.Header{}}
	f.parser = bufio.NewReaderSize(&f.head, 512)
	f.date = time.Now().UTC().Format(http.TimeFormat)
	return f
}

// serve answers until a request is not for the lane, and returns what it has
// read of that one. After an error the connection is of no more use.
func (f *flood) serve(conn net.Conn, unread []byte) ([]byte, error) {
	room := make([]byte, headRoom)
	for {
		f.keepTime(conn)
		for f.out.Len() < flushAt {
			end := bytes.Index(unread, endOfHead) + len(endOfHead)
			if end < len(endOfHead) || !f.refuseHead(unread[:end]) {
				break
			}
			unread = unread[end:]
		}
		full := f.out.Len() >= flushAt
		if _, err := f.out.WriteTo(conn); err != nil {
			return nil, err
		}
		switch {
		case full:
		case len(unread) > 0: // the server has the time limits for part of a request
			return unread, conn.SetDeadline(time.Time{})
		default:
			n, err := conn.Read(room)
			if err != nil {
				return nil, err
			}
			unread = room[:n]
		}
	}
}

var endOfHead = []byte("\r\n\r\n")

func (f *flood) keepTime(conn net.Conn) {
	if time.Since(f.second) >= time.Second {
		f.second = time.Now()
		f.date = f.second.UTC().Format(http.TimeFormat)
		_ = conn.SetDeadline(f.second.Add(f.idleTimeout)) // the next read or write reports a closed connection
	}
}

// refuseHead uses the server's own parser, so the two agree on where a request ends.
func (f *flood) refuseHead(head []byte) bool {
	f.head.Reset(head)
	f.parser.Reset(&f.head)
	r, err := http.ReadRequest(f.parser)
	if err != nil || f.parser.Buffered()+f.head.Len() > 0 || !isSimple(r) {
		return false
	}
	for name := range r.Header {
		if !httpguts.ValidHeaderFieldName(name) { // "Content-Length " must get the server's 400
			return false
		}
	}
	r.RemoteAddr = f.remoteAddr
	return f.refuse(r)
}

// refuse adds the answer to r to f.out, if r is refused.
func (f *flood) refuse(r *http.Request) bool {
	clear(f.header)
	f.body.Reset()
	if !f.guard.Refuse(f, r) {
		return false
	}
	line := strconv.AppendInt(append(f.out.AvailableBuffer(), "HTTP/1.1 "...), int64(f.status), 10)
	line = append(append(append(line, ' '), http.StatusText(f.status)...), "\r\nDate: "...)
	line = strconv.AppendInt(append(append(line, f.date...), "\r\nContent-Length: "...), int64(f.body.Len()), 10)
	f.out.Write(append(line, "\r\n"...))
	_ = f.header.Write(&f.out) // a Buffer never fails
	if f.out.WriteString("\r\n"); r.Method != http.MethodHead {
		f.out.Write(f.body.Bytes())
	}
	return true
}

func (f *flood) Header() http.Header                  { return f.header }
func (f *flood) WriteHeader(status int)               { f.status = status }
func (f *flood) Write(p []byte) (int, error)          { return f.body.Write(p) }
func (f *flood) WriteString(text string) (int, error) { return f.body.WriteString(text) }
