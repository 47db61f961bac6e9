// Package redistest starts real Redis servers for tests and benchmarks, on free
// loopback ports, and stops them when the test ends.
//
// The environment variable WEIR_TEST_REDIS names a program to run in place of
// redis-server, such as another version or valkey-server.
package redistest

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/redis/rueidis"

	"github.com/weirlimit/weir/internal/testenv"
)

// Server is one Redis process. It saves nothing unless told to.
type Server struct {
	*testenv.Process
	Addr string

	t    testing.TB
	args []string
}

// Start runs a server with further arguments, and waits until it listens.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	s := New(t, args...)
	s.Restart()
	return s
}

// New returns a server that has its address, but does not run until Restart.
func New(t testing.TB, args ...string) *Server {
	t.Helper()
	s := &Server{Addr: testenv.FreeAddr(t), t: t}
	s.args = append([]string{"--bind", "127.0.0.1", "--port", s.Port(), "--save", "", "--dir", t.TempDir()}, args...)
	return s
}

// Restart kills the server if it runs, and starts it again.
func (s *Server) Restart() {
	s.t.Helper()
	program := os.Getenv("WEIR_TEST_REDIS")
	if program == "" {
		program = testenv.Program(s.t, "redis-server")
	}
	if s.Process != nil {
		s.Kill()
	}
	s.Process = testenv.Start(s.t, program, s.args...)
	s.t.Cleanup(s.Kill) // a stopped process would ignore SIGTERM
	s.WaitPort(s.Addr)
}

// Port returns the port of Addr.
func (s *Server) Port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

// URL returns the server's URL, without credentials.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Try runs a command on a connection of its own.
func (s *Server) Try(command ...string) (rueidis.RedisMessage, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{s.Addr}, ForceSingleClient: true, DisableCache: true, DisableRetry: true, AlwaysRESP2: true,
		ClientSetInfo: rueidis.DisableClientSetInfo, ReadBufferEachConn: 4096, WriteBufferEachConn: 4096, RingScaleEachConn: 2,
	})
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return rueidis.RedisMessage{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	return client.Do(ctx, client.B().Arbitrary(command[0]).Args(command[1:]...).Build()).ToMessage()
}

// Do runs a command that must succeed. It returns the reply as text: a list's
// elements, nothing for nil, or else one element.
func (s *Server) Do(command ...string) []string {
	s.t.Helper()
	reply, err := s.Try(command...)
	if err != nil && !rueidis.IsRedisNil(err) {
		s.t.Fatalf("%.80q: %v", command, err)
	}
	return flatten(nil, reply)
}

func flatten(dst []string, reply rueidis.RedisMessage) []string {
	if elements, err := reply.ToArray(); err == nil {
		for _, element := range elements {
			dst = flatten(dst, element)
		}
	} else if text, err := reply.ToString(); err == nil {
		dst = append(dst, text)
	} else if n, err := reply.ToInt64(); err == nil {
		dst = append(dst, strconv.FormatInt(n, 10))
	}
	return dst
}

// Await waits until the reply to a command matches a regular expression.
func (s *Server) Await(pattern string, command ...string) {
	s.t.Helper()
	expected := regexp.MustCompile(pattern)
	testenv.Eventually(s.t, fmt.Sprintf("%q to match %s", command, pattern), func() bool {
		reply, err := s.Try(command...)
		return err == nil && expected.MatchString(fmt.Sprint(flatten(nil, reply)))
	})
}

var commandStat = regexp.MustCompile(`cmdstat_([^:]+):calls=(\d+)`)

// Calls returns how often the server has run each command, by its name in lower case.
func (s *Server) Calls() map[string]int {
	s.t.Helper()
	calls := map[string]int{}
	for _, match := range commandStat.FindAllStringSubmatch(s.Do("INFO", "commandstats")[0], -1) {
		calls[match[1]], _ = strconv.Atoi(match[2])
	}
	return calls
}

// ScriptCalls returns how many scripts the server has been asked to run.
func (s *Server) ScriptCalls() int {
	s.t.Helper()
	calls := s.Calls()
	return calls["eval"] + calls["evalsha"]
}
