package srcpgrpc_test

import (
	"context"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/srcpgrpc"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	_ = os.Setenv("SRCP_DAEMON", "/nonexistent/srcpd.sock") // not the machine's own
	goleak.VerifyTestMain(m)
}

var must = testkit.Must

func wantCode(t testing.TB, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
}

func patient(t testing.TB) context.Context { return testkit.Within(t, patience) }

// serveAt also registers the service of grpc-go's interoperability tests.
func serveAt(t testing.TB, s *srcpgrpc.Server, address string) (bound string) {
	t.Helper()
	testpb.RegisterTestServiceServer(s, interop.NewTestServer())
	at, err := s.Listen(address)
	must(t, err)
	served := make(chan error)
	go func() { served <- s.Serve() }()
	t.Cleanup(func() {
		s.Stop()
		must(t, <-served)
	})
	return at.String()
}

func serve(t testing.TB, s *srcpgrpc.Server) (address string) { return serveAt(t, s, "127.0.0.1:0") }

func dialWith(t testing.TB, address string, config srcp.Config, options ...srcpgrpc.DialOption) *srcpgrpc.ClientConn {
	t.Helper()
	cc, err := srcpgrpc.NewClient(address, config, options...)
	must(t, err)
	t.Cleanup(func() { _ = cc.Close() })
	return cc
}

func dial(t testing.TB, address string, options ...srcpgrpc.DialOption) *srcpgrpc.ClientConn {
	return dialWith(t, address, srcp.Config{}, options...)
}

// intercepted returns a client of a server whose unary calls go to handle.
func intercepted(t testing.TB, handle func(context.Context) error) testpb.TestServiceClient {
	return testpb.NewTestServiceClient(dial(t, serve(t, srcpgrpc.NewServer(srcp.Config{}, before(handle)))))
}

func before(handle func(context.Context) error) srcpgrpc.ServerOption {
	return srcpgrpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if err := handle(ctx); err != nil {
			return nil, err
		}
		return next(ctx, request)
	})
}

func empty(ctx context.Context, c testpb.TestServiceClient, options ...grpc.CallOption) error {
	_, err := c.EmptyCall(ctx, new(testpb.Empty), options...)
	return err
}
