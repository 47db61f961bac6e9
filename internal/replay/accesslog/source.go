package accesslog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"
)

// Window is how far a line may be behind the lines before it in its file.
const Window = 5 * time.Minute

const (
	windowMicros = int64(Window / time.Microsecond)
	// lookahead is how many entries are asked whether a leap in time is real.
	lookahead = 32
	// MaxSamples is how many of the lines that were left out are described.
	MaxSamples    = 5
	maxSampleText = 200
)

// Sample is a line that was left out.
type Sample struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
	Text   string `json:"text,omitempty"` // its start
}

// LeftOut counts lines, and describes the first.
type LeftOut struct {
	Count   int
	Samples []Sample
}

func (l *LeftOut) add(file string, line int, reason string, text []byte) {
	if l.Count++; len(l.Samples) < MaxSamples {
		l.Samples = append(l.Samples, Sample{file, line, reason, string(text[:min(len(text), maxSampleText)])})
	}
}

// source is one file. A regular one is open only while the merge is near its
// span of time, so that hundreds of rotated files cost what one does.
type source struct {
	name   string
	stream io.Reader   // standard input; nil for a file
	info   os.FileInfo // nil for standard input
	parser *parser
	read   *int64 // bytes, of all sources

	// floor is a time that no entry still to come is before.
	floor int64

	file  *os.File
	lines *lines     // nil while closed
	ahead []numbered // within room
	room  []numbered
	ended bool

	skipped, outOfOrder LeftOut
}

type numbered struct {
	Entry
	line int
}

// start finds the floor, and fails if the source has no usable line.
func (s *source) start(ctx context.Context) error {
	s.floor = math.MinInt64
	before := *s.read
	if err := s.fill(ctx); err != nil {
		return err
	}
	if len(s.ahead) == 0 {
		return s.unusable()
	}
	earliest := s.ahead[0].Time
	for _, next := range s.ahead {
		earliest = min(earliest, next.Time)
	}
	// The first entry to be believed is among these, and nothing is taken that is
	// over a window before it.
	s.floor = earliest - windowMicros
	if s.info != nil && s.info.Mode().IsRegular() {
		s.close()
		*s.read, s.skipped, s.ended = before, LeftOut{}, false
	}
	return nil
}

func (s *source) unusable() error {
	if s.skipped.Count == 0 {
		return errors.New("no usable line: it is empty")
	}
	first := s.skipped.Samples[0]
	return fmt.Errorf("no usable line among %d; line %d: %s: %.80q. Give an nginx, Apache or Caddy access log, plain or gzipped",
		s.skipped.Count, first.Line, first.Reason, first.Text)
}

func (s *source) open() (err error) {
	reader := s.stream
	if reader == nil {
		if s.file, err = os.Open(s.name); err != nil {
			return errors.Unwrap(err)
		}
		if info, err := s.file.Stat(); err == nil && s.info.Mode().IsRegular() && !os.SameFile(info, s.info) {
			return errors.New("the file was replaced during the replay; run it again, or on a copy")
		}
		reader = s.file
	}
	s.room = make([]numbered, 6*lookahead)
	s.lines, err = newLines(countingReader{reader, s.read})
	return err
}

func (s *source) close() {
	if s.file != nil {
		s.file.Close()
	}
	s.file, s.lines, s.ahead, s.room = nil, nil, nil, nil
}

// next returns the next entry that is in order, give or take the window, or io.EOF.
func (s *source) next(ctx context.Context) (Entry, error) {
	for {
		if len(s.ahead) <= lookahead {
			if err := s.fill(ctx); err != nil {
				return Entry{}, err
			}
		}
		if len(s.ahead) == 0 {
			s.close()
			return Entry{}, io.EOF
		}
		next := &s.ahead[0]
		s.ahead = s.ahead[1:]
		switch {
		case next.Time < s.floor:
			s.outOfOrder.add(s.name, next.line, "over 5 minutes behind the lines before it", nil)
		case next.Time > s.floor+2*windowMicros && s.contradicts(next.Time):
			s.outOfOrder.add(s.name, next.line, "over 5 minutes ahead of the lines after it", nil)
		default:
			s.floor = max(s.floor, next.Time-windowMicros)
			return next.Entry, nil
		}
	}
}

// contradicts reports whether believing a leap to t would put most of the next
// entries out of order. One wild time must not cost the rest of the file.
func (s *source) contradicts(t int64) bool {
	voters, against := s.ahead[:min(len(s.ahead), lookahead)], 0
	for i := range voters {
		if s.floor <= voters[i].Time && voters[i].Time < t-windowMicros {
			against++
		}
	}
	return against > max(1, len(voters)/2)
}

// fill reads ahead by several times the lookahead, or to the end.
func (s *source) fill(ctx context.Context) error {
	if s.ended {
		return nil
	}
	if s.lines == nil {
		if err := s.open(); err != nil {
			return err
		}
	}
	s.ahead = append(s.room[:0], s.ahead...)
	for len(s.ahead) < cap(s.ahead) {
		line, err := s.lines.next()
		var entry Entry
		switch {
		case err == nil:
			entry, err = s.parser.parse(line)
		case errors.Is(err, io.EOF):
			s.ended = true
			return nil
		case !errors.Is(err, errTooLong):
			return err
		}
		if err == nil {
			s.ahead = append(s.ahead, numbered{entry, s.lines.number})
			continue
		}
		if s.skipped.add(s.name, s.lines.number, err.Error(), line); ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

type countingReader struct {
	io.Reader
	total *int64
}

func (c countingReader) Read(buffer []byte) (int, error) {
	n, err := c.Reader.Read(buffer)
	*c.total += int64(n)
	return n, err
}
