package srcpgrpc_test

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/srcpgrpc"
)

// interopCases end the process if they fail.
var interopCases = []func(context.Context, testpb.TestServiceClient, ...grpc.CallOption){
	interop.DoEmptyUnaryCall, interop.DoLargeUnaryCall, interop.DoClientStreaming, interop.DoServerStreaming,
	interop.DoPingPong, interop.DoEmptyStream, interop.DoTimeoutOnSleepingServer, interop.DoCancelAfterBegin,
	interop.DoCancelAfterFirstResponse, interop.DoCustomMetadata, interop.DoStatusCodeAndMessage, interop.DoSpecialStatusMessage,
}

func runInterop(t *testing.T, cc *srcpgrpc.ClientConn) {
	for _, run := range interopCases {
		run(patient(t), testpb.NewTestServiceClient(cc))
	}
	interop.DoUnimplementedService(patient(t), testpb.NewUnimplementedServiceClient(cc))

	// This case takes only a *grpc.ClientConn, so one passes its call on. Its request is nil, which no codec takes.
	relay, err := grpc.NewClient("passthrough:///unused", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, _, _ any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
			err := cc.Invoke(ctx, method, new(testpb.Empty), new(testpb.Empty))
			wantCode(t, err, codes.Unimplemented)
			return err
		}))
	must(t, err)
	defer relay.Close()
	interop.DoUnimplementedMethod(patient(t), relay)
}

func TestInteropOnOneHost(t *testing.T) {
	runInterop(t, dial(t, serve(t, srcpgrpc.NewServer(srcp.Config{}))))
}

func TestInteropOnALossyLAN(t *testing.T) {
	for name, config := range map[string]srcp.Config{"plain": {}, "keyed": {Key: srcp.NewKey()}} {
		t.Run(name, func(t *testing.T) {
			lan := testlan.Bridged(t, 2, testlan.Wire())
			lan.Lose(10)
			var address string
			var cc *srcpgrpc.ClientConn
			lan.Hosts[0].Do(func() { address = serveAt(t, srcpgrpc.NewServer(config), lan.Hosts[0].IP4.String()+":0") })
			lan.Hosts[1].Do(func() { cc = dialWith(t, address, config) })
			for range 10 {
				runInterop(t, cc)
			}
			if lan.Affected() == 0 {
				t.Error("nothing was lost")
			}
		})
	}
}
