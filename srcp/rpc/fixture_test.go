package rpc_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp/rpc"
)

const (
	// patience bounds every wait for something that must happen, and moment is what something that must not is given.
	patience, moment = 30 * time.Second, 50 * time.Millisecond
	loopback         = "127.0.0.1:0"
)

// roleVariable makes the test binary play one of roles instead of testing.
const roleVariable = "RPC_TEST_ROLE"

var roles = map[string]func(args []string) error{}

func TestMain(m *testing.M) {
	_ = os.Setenv("SRCP_DAEMON", "/nonexistent/srcpd.sock") // not the machine's own
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		if err := role(os.Args[1:]); err != nil {
			panic(err)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

var (
	must   = testkit.Must
	within = testkit.Within
)

// wantError checks that err has exactly one outcome, and its causes.
func wantError(t testing.TB, err, outcome error, causes ...error) {
	t.Helper()
	for _, other := range []error{rpc.ErrHandler, rpc.ErrNotRun, rpc.ErrPerhapsRun} {
		if errors.Is(err, other) != errors.Is(outcome, other) {
			t.Fatalf("got %v, want %v", err, outcome)
		}
	}
	for _, cause := range causes {
		if !errors.Is(err, cause) {
			t.Fatalf("got %v, want %v", err, cause)
		}
	}
}

func patient(t testing.TB) context.Context { return within(t, patience) }

func await[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	return testkit.Receive(t, c, patience)
}

func noise(size int) []byte { return testkit.Noise(size, size) }

func echo(_ context.Context, request []byte) ([]byte, error) { return request, nil }

// server also has the methods "echo" and "inline", and "hang", which waits for its context or for release.
type server struct {
	*rpc.Server
	address string
	// hanging gets the context of each call of "hang".
	hanging chan context.Context
	release chan struct{}
}

func serveAt(t testing.TB, address string, config rpc.ServerConfig) *server {
	t.Helper()
	s := &server{Server: rpc.NewServer(config), hanging: make(chan context.Context, 10_000), release: make(chan struct{})}
	s.Handle("echo", echo)
	s.HandleInline("inline", echo)
	s.Handle("hang", func(ctx context.Context, request []byte) ([]byte, error) {
		s.hanging <- ctx
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.release:
			return request, nil
		}
	})
	bound, err := s.Listen(address)
	must(t, err)
	s.address = bound.String()
	served := begin(s.Serve)
	t.Cleanup(func() { must(t, errors.Join(s.Close(), await(t, served))) })
	return s
}

func serve(t testing.TB, config rpc.ServerConfig) *server { return serveAt(t, loopback, config) }

func dial(t testing.TB, address string, config rpc.ClientConfig) *rpc.Client {
	t.Helper()
	c, err := rpc.NewClient(address, config)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (s *server) client(t testing.TB) *rpc.Client { return dial(t, s.address, rpc.ClientConfig{}) }

func begin(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func call(ctx context.Context, c *rpc.Client, method string) error {
	_, err := c.Call(ctx, method, []byte("request"), nil)
	return err
}

func beginCall(ctx context.Context, c *rpc.Client, method string) <-chan error {
	return begin(func() error { return call(ctx, c, method) })
}

func open(t testing.TB, c *rpc.Client, method string) *rpc.Stream {
	t.Helper()
	s, err := c.Open(patient(t), method)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}
