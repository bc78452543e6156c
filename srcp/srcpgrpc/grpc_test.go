package srcpgrpc_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
	"github.com/srcp/srcp/srcp/srcpgrpc"
)

func TestAFailureKeepsItsDetailsHeaderAndTrailer(t *testing.T) {
	want, err := status.New(codes.OutOfRange, "too far").WithDetails(&testpb.Payload{Body: []byte("detail")})
	must(t, err)
	c := intercepted(t, func(ctx context.Context) error {
		method, _ := grpc.Method(ctx)
		from, _ := peer.FromContext(ctx)
		trailer := metadata.Pairs("method", method, "from", from.Addr.String(), "x-bin", metadata.ValueFromIncomingContext(ctx, "x-bin")[1])
		return cmp.Or(grpc.SetHeader(ctx, metadata.Pairs("a", "1")), grpc.SetHeader(ctx, metadata.Pairs("a", "2")), grpc.SetTrailer(ctx, trailer), want.Err())
	})
	var header, trailer metadata.MD
	var to peer.Peer
	var finished error
	err = empty(metadata.AppendToOutgoingContext(patient(t), "X-bin", "", "x-bin", "\x00\xff"), c,
		grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&to), grpc.OnFinish(func(err error) { finished = err }))
	if !proto.Equal(status.Convert(err).Proto(), want.Proto()) || !errors.Is(finished, err) {
		t.Errorf("got %v and %v", err, finished)
	}
	if got := fmt.Sprint(header["a"], trailer["method"], trailer["x-bin"]); got != "[1 2] [/grpc.testing.TestService/EmptyCall] [\x00\xff]" {
		t.Errorf("got %q", got)
	}
	if !strings.HasPrefix(trailer["from"][0], "127.0.0.1:") || !strings.HasPrefix(to.Addr.String(), "127.0.0.1:") {
		t.Errorf("the call went from %v to %v", trailer["from"], to.Addr)
	}
}

func TestCodes(t *testing.T) {
	for want, handle := range map[codes.Code]func(context.Context) error{
		codes.Unknown:  func(context.Context) error { return errors.New("plain \xff") },
		codes.Internal: func(context.Context) error { panic("oops") },
		codes.Canceled: func(context.Context) error { return context.Canceled },
		codes.ResourceExhausted: func(ctx context.Context) error {
			return grpc.SetTrailer(ctx, metadata.Pairs("long", strings.Repeat("x", 1<<20)))
		},
	} {
		wantCode(t, empty(patient(t), intercepted(t, handle)), want)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantCode(t, empty(ctx, intercepted(t, func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	})), codes.DeadlineExceeded)
}

func TestMessageLimits(t *testing.T) {
	const mib = 1 << 20
	usual := serve(t, srcpgrpc.NewServer(srcp.Config{}))
	strict := serve(t, srcpgrpc.NewServer(srcp.Config{}, srcpgrpc.MaxRecvMsgSize(1000), srcpgrpc.MaxSendMsgSize(1000)))
	for i, c := range []struct {
		server         string
		request, reply int
		option         grpc.CallOption
		want           codes.Code
	}{
		{usual, 4*mib - 100, 4*mib - 100, grpc.EmptyCallOption{}, codes.OK},
		{usual, 4 * mib, 0, grpc.EmptyCallOption{}, codes.ResourceExhausted},
		{usual, 20 * mib, 0, grpc.EmptyCallOption{}, codes.ResourceExhausted},
		{usual, 0, 4 * mib, grpc.EmptyCallOption{}, codes.ResourceExhausted},
		{usual, 0, 20 * mib, grpc.EmptyCallOption{}, codes.ResourceExhausted},
		{usual, 0, 20 * mib, grpc.MaxCallRecvMsgSize(21 * mib), codes.OK},
		{usual, 0, 100, grpc.MaxCallRecvMsgSize(50), codes.ResourceExhausted},
		{usual, 100, 0, grpc.MaxCallSendMsgSize(50), codes.ResourceExhausted},
		{strict, 900, 900, grpc.EmptyCallOption{}, codes.OK},
		{strict, 1000, 0, grpc.EmptyCallOption{}, codes.ResourceExhausted},
		{strict, 0, 1000, grpc.EmptyCallOption{}, codes.ResourceExhausted},
		{usual, 0, 0, grpc.UseCompressor("gzip"), codes.Unimplemented},
		{usual, 0, 0, grpc.CallAuthority("other"), codes.Unimplemented},
	} {
		request := &testpb.SimpleRequest{ResponseSize: int32(c.reply), Payload: &testpb.Payload{Body: make([]byte, c.request)}}
		if _, err := testpb.NewTestServiceClient(dial(t, c.server)).UnaryCall(patient(t), request, c.option); status.Code(err) != c.want {
			t.Errorf("case %d gave %v, want %v", i, err, c.want)
		}
	}
}

func TestDefaultCallOptionsComeFirst(t *testing.T) {
	address := serve(t, srcpgrpc.NewServer(srcp.Config{}))
	c := testpb.NewTestServiceClient(dial(t, address, srcpgrpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(50))))
	request := &testpb.SimpleRequest{ResponseSize: 100}
	_, err := c.UnaryCall(patient(t), request)
	wantCode(t, err, codes.ResourceExhausted)
	_, err = c.UnaryCall(patient(t), request, grpc.MaxCallRecvMsgSize(200))
	must(t, err)
	_, err = srcpgrpc.NewClient(address, srcp.Config{}, srcpgrpc.WithDefaultCallOptions(grpc.UseCompressor("gzip")))
	wantCode(t, err, codes.Unimplemented)
}

func TestLimitsOnCallsAndHandlers(t *testing.T) {
	for _, limit := range []struct {
		option srcpgrpc.ServerOption
		wait   time.Duration
		want   codes.Code
	}{
		{srcpgrpc.MaxConcurrentStreams(1), patience, codes.ResourceExhausted},
		{srcpgrpc.MaxHandlers(1), 100 * time.Millisecond, codes.DeadlineExceeded},
	} {
		c := testpb.NewTestServiceClient(dial(t, serve(t, srcpgrpc.NewServer(srcp.Config{}, limit.option))))
		_, err := c.FullDuplexCall(patient(t))
		must(t, err)
		wantCode(t, empty(testkit.Within(t, limit.wait), c), limit.want)
	}
}

func TestTheLimitOnMemory(t *testing.T) {
	c := testpb.NewTestServiceClient(dial(t, serve(t, srcpgrpc.NewServer(srcp.Config{}, srcpgrpc.MaxMemory(1<<20)))))
	must(t, empty(patient(t), c))
	_, err := c.UnaryCall(patient(t), &testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, 2<<20)}})
	if wantCode(t, err, codes.ResourceExhausted); !errors.Is(err, rpc.ErrBusy) {
		t.Error(err)
	}
}

func TestInterceptorsRunInOrder(t *testing.T) {
	order := make(chan string, 10)
	var server []srcpgrpc.ServerOption
	var client []srcpgrpc.DialOption
	for _, n := range []string{"1", "2"} {
		server = append(server,
			before(func(context.Context) error {
				order <- "unary server " + n
				return nil
			}),
			srcpgrpc.StreamInterceptor(func(service any, s grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
				order <- "stream server " + n
				return next(service, s)
			}))
		client = append(client,
			srcpgrpc.WithUnaryInterceptor(func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, next grpc.UnaryInvoker, options ...grpc.CallOption) error {
				order <- cc.Target()[:3] + " " + n
				return next(ctx, method, in, out, cc, options...)
			}),
			srcpgrpc.WithStreamInterceptor(func(ctx context.Context, d *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
				order <- "stream client " + n
				return next(ctx, d, cc, method, options...)
			}))
	}
	c := testpb.NewTestServiceClient(dial(t, serve(t, srcpgrpc.NewServer(srcp.Config{}, server...)), client...))
	must(t, empty(patient(t), c))
	interop.DoEmptyStream(patient(t), c)
	for _, want := range []string{"127", "unary server", "stream client", "stream server"} {
		if got := <-order + ", " + <-order; got != want+" 1, "+want+" 2" {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

type token struct{}

func (token) RequireTransportSecurity() bool { return true }

func (token) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	info, _ := credentials.RequestInfoFromContext(ctx)
	return map[string]string{"Authorization": "secret"}, credentials.CheckSecurityLevel(info.AuthInfo, credentials.PrivacyAndIntegrity)
}

func TestCredentialsNeedAKey(t *testing.T) {
	for want, config := range map[codes.Code]srcp.Config{codes.Unauthenticated: {}, codes.OK: {Key: srcp.NewKey()}} {
		address := serve(t, srcpgrpc.NewServer(config, before(func(ctx context.Context) error {
			if !slices.Equal(metadata.ValueFromIncomingContext(ctx, "authorization"), []string{"secret"}) {
				return status.Error(codes.PermissionDenied, "no token")
			}
			return nil
		})))
		wantCode(t, empty(patient(t), testpb.NewTestServiceClient(dialWith(t, address, config)), grpc.PerRPCCredentials(token{})), want)
		wantCode(t, empty(patient(t), testpb.NewTestServiceClient(dialWith(t, address, config, srcpgrpc.WithPerRPCCredentials(token{})))), want)
	}
}

func TestHealthReflectionAndGracefulStop(t *testing.T) {
	s, checks := srcpgrpc.NewServer(srcp.Config{}), health.NewServer()
	healthpb.RegisterHealthServer(s, checks)
	reflection.Register(s)
	address := serve(t, s)
	cc := dial(t, address)

	mirror, err := reflectionpb.NewServerReflectionClient(cc).ServerReflectionInfo(patient(t))
	must(t, err)
	must(t, mirror.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: new(reflectionpb.ServerReflectionRequest_ListServices)}))
	if list, err := mirror.Recv(); err != nil || !strings.Contains(list.String(), "grpc.health.v1.Health") {
		t.Errorf("the services are %v: %v", list, err)
	}
	must(t, mirror.CloseSend())

	ctx, cancel := context.WithCancel(patient(t))
	watch, err := healthpb.NewHealthClient(cc).Watch(ctx, new(healthpb.HealthCheckRequest))
	must(t, err)
	expect := func(want healthpb.HealthCheckResponse_ServingStatus) {
		t.Helper()
		if got, err := watch.Recv(); got.GetStatus() != want {
			t.Fatalf("got %v and %v, want %v", got, err, want)
		}
	}
	expect(healthpb.HealthCheckResponse_SERVING)
	stopped := make(chan struct{})
	go func() {
		s.GracefulStop()
		close(stopped)
	}()
	c := testpb.NewTestServiceClient(cc)
	for err == nil {
		err = empty(patient(t), c)
	}
	if wantCode(t, err, codes.Unavailable); !errors.Is(err, rpc.ErrNotRun) {
		t.Error(err)
	}
	checks.Shutdown()
	expect(healthpb.HealthCheckResponse_NOT_SERVING)
	cancel()
	<-stopped

	waited := make(chan error)
	go func() { waited <- empty(patient(t), c, grpc.WaitForReady(true)) }()
	time.Sleep(rpc.DefaultRetryFor + 200*time.Millisecond)
	serveAt(t, srcpgrpc.NewServer(srcp.Config{}), address)
	must(t, <-waited)
}

// Proxies and other generic code do this.
func TestEitherKindOfCallReachesEitherKindOfMethod(t *testing.T) {
	cc := dial(t, serve(t, srcpgrpc.NewServer(srcp.Config{})))
	sum := new(testpb.StreamingInputCallResponse)
	request := &testpb.StreamingInputCallRequest{Payload: &testpb.Payload{Body: make([]byte, 5)}}
	if must(t, cc.Invoke(patient(t), testpb.TestService_StreamingInputCall_FullMethodName, request, sum)); sum.GetAggregatedPayloadSize() != 5 {
		t.Errorf("got %v", sum)
	}
	stream, err := cc.NewStream(patient(t), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, testpb.TestService_EmptyCall_FullMethodName)
	must(t, errors.Join(err, stream.SendMsg(new(testpb.Empty)), stream.CloseSend(), stream.RecvMsg(new(testpb.Empty))))
	if err := stream.RecvMsg(new(testpb.Empty)); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

func TestAServiceThatIsRegisteredTwiceIsRefused(t *testing.T) {
	s := srcpgrpc.NewServer(srcp.Config{})
	healthpb.RegisterHealthServer(s, health.NewServer())
	healthpb.RegisterHealthServer(s, health.NewServer())
	if err := s.ListenAndServe("127.0.0.1:0"); err == nil || !strings.Contains(err.Error(), "twice") {
		t.Error(err)
	}
}

func TestOpenTelemetryCarriesATrace(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	options := []otelgrpc.Option{otelgrpc.WithTracerProvider(provider), otelgrpc.WithPropagators(propagation.TraceContext{})}
	s := srcpgrpc.NewServer(srcp.Config{}, srcpgrpc.StatsHandler(otelgrpc.NewServerHandler(options...)))
	c := testpb.NewTestServiceClient(dial(t, serve(t, s), srcpgrpc.WithStatsHandler(otelgrpc.NewClientHandler(options...))))
	ctx, root := provider.Tracer("test").Start(patient(t), "root")
	must(t, empty(ctx, c))
	interop.DoPingPong(ctx, c)
	s.GracefulStop()

	parents := map[trace.SpanKind][]trace.SpanID{}
	var clients []trace.SpanID
	for _, span := range spans.Ended() {
		if parents[span.SpanKind()] = append(parents[span.SpanKind()], span.Parent().SpanID()); span.SpanKind() == trace.SpanKindClient {
			clients = append(clients, span.SpanContext().SpanID())
		}
	}
	id, served := root.SpanContext().SpanID(), parents[trace.SpanKindServer]
	if !slices.Equal(parents[trace.SpanKindClient], []trace.SpanID{id, id}) || len(served) != 2 || !slices.Contains(served, clients[0]) || !slices.Contains(served, clients[1]) {
		t.Errorf("the root is %v, the clients' spans are %v, and the parents %v", id, clients, parents)
	}
}

func TestNothingElseLinksGRPC(t *testing.T) {
	const module = "github.com/srcp/srcp/"
	packages, err := exec.Command("go", "list", "-deps", module+"srcp/rpc", module+"srcp/topo", module+"srcp/farm", module+"cmd/...").CombinedOutput()
	if err != nil || strings.Contains(string(packages), "grpc") {
		t.Errorf("%v:\n%s", err, packages)
	}
}

func TestACancelledCallDoesNotTakeItsCausesCode(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	wantCode(t, empty(ctx, intercepted(t, func(ctx context.Context) error {
		cancel(status.Error(codes.NotFound, "another call's"))
		<-ctx.Done()
		return nil
	})), codes.Canceled)
}

func TestAStreamMovesToTheSuccessorOfAStoppingServer(t *testing.T) {
	old := srcpgrpc.NewServer(srcp.Config{})
	address := serve(t, old)
	c := testpb.NewTestServiceClient(dial(t, address))
	sum := func(stream testpb.TestService_StreamingInputCallClient, messages int) {
		for range messages {
			must(t, stream.Send(&testpb.StreamingInputCallRequest{Payload: &testpb.Payload{Body: []byte{0}}}))
		}
		reply, err := stream.CloseAndRecv()
		if must(t, err); int(reply.GetAggregatedPayloadSize()) != messages {
			t.Errorf("%v of %d messages arrived", reply, messages)
		}
		if stream.Context().Err() == nil {
			t.Error("the stream's context has outlasted it")
		}
	}
	first, err := c.StreamingInputCall(patient(t))
	must(t, err)
	must(t, empty(patient(t), c))
	stopped := make(chan struct{})
	go func() {
		old.GracefulStop()
		close(stopped)
	}()
	for limit, refused := patient(t), false; !refused; must(t, limit.Err()) {
		ctx, cancel := context.WithTimeout(limit, 100*time.Millisecond)
		refused = errors.Is(empty(ctx, c), rpc.ErrShuttingDown)
		cancel()
	}

	second, err := c.StreamingInputCall(patient(t), grpc.WaitForReady(true))
	must(t, err)
	sum(first, 1)
	<-stopped
	serveAt(t, srcpgrpc.NewServer(srcp.Config{}), address)
	sum(second, 100)
}

func TestPeersHaveTLSInfo(t *testing.T) {
	authority := testpki.NewAuthority("test")
	identity := func(p *peer.Peer) string {
		info, _ := p.AuthInfo.(credentials.TLSInfo)
		return info.SPIFFEID.String()
	}
	address := serve(t, srcpgrpc.NewServer(srcp.Config{TLS: authority.Member("spiffe://test/server", "127.0.0.1")}, before(func(ctx context.Context) error {
		if p, _ := peer.FromContext(ctx); identity(p) != "spiffe://test/welcome" {
			return status.Error(codes.PermissionDenied, identity(p))
		}
		return nil
	})))
	for name, want := range map[string]codes.Code{"spiffe://test/welcome": codes.OK, "spiffe://test/other": codes.PermissionDenied} {
		var server peer.Peer
		client := testpb.NewTestServiceClient(dialWith(t, address, srcp.Config{TLS: authority.Member(name)}))
		if wantCode(t, empty(patient(t), client, grpc.Peer(&server), grpc.PerRPCCredentials(token{})), want); identity(&server) != "spiffe://test/server" {
			t.Errorf("the server is %q", identity(&server))
		}
	}
}
