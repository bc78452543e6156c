//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/srcp/srcp/srcp/srcpgrpc"
)

// These programs use the generated stubs of gRPC's own benchmarks, over grpc-go or over srcpgrpc.

var streamedMessage = newMessage(bulk.size)

type benchmarkService struct {
	testpb.UnimplementedBenchmarkServiceServer
}

func (benchmarkService) UnaryCall(_ context.Context, request *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return &testpb.SimpleResponse{Payload: request.GetPayload()}, nil
}

func (benchmarkService) StreamingFromClient(stream testpb.BenchmarkService_StreamingFromClientServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		if !bytes.Equal(request.GetPayload().GetBody(), streamedMessage) {
			return errors.New("a message arrived damaged")
		}
	}
}

func serveStubs(n *node) error {
	if n.config == nil {
		s := grpc.NewServer()
		testpb.RegisterBenchmarkServiceServer(s, benchmarkService{})
		return n.serveInBackground(s.Serve)
	}
	s := srcpgrpc.NewServer(*n.config)
	testpb.RegisterBenchmarkServiceServer(s, benchmarkService{})
	_, err := s.Listen(n.Server.String())
	if err == nil {
		go func() { n.fail(s.Serve()) }()
	}
	return err
}

// withStubs makes one connection, which all callers share.
func withStubs(use func(*node, testpb.BenchmarkServiceClient) (call, error)) func(*node) (newCaller, error) {
	return func(n *node) (_ newCaller, err error) {
		var cc grpc.ClientConnInterface
		if n.config == nil {
			cc, err = grpc.NewClient("passthrough:///"+n.Server.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		} else {
			cc, err = srcpgrpc.NewClient(n.Server.String(), *n.config)
		}
		return func() (call, error) { return use(n, testpb.NewBenchmarkServiceClient(cc)) }, err
	}
}

func callStub(_ *node, c testpb.BenchmarkServiceClient) (call, error) {
	return func(request message) ([]byte, error) {
		reply, err := c.UnaryCall(context.Background(), &testpb.SimpleRequest{Payload: &testpb.Payload{Body: request}})
		return reply.GetPayload().GetBody(), err
	}, nil
}

// streamStub counts each message that it sends as a call. The server checks them.
func streamStub(_ *node, c testpb.BenchmarkServiceClient) (call, error) {
	stream, err := c.StreamingFromClient(context.Background())
	next := &testpb.SimpleRequest{Payload: &testpb.Payload{Body: streamedMessage}}
	return func(request message) ([]byte, error) { return request, stream.Send(next) }, err
}

func callBesideStream(n *node, c testpb.BenchmarkServiceClient) (call, error) {
	send, err := streamStub(n, c)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			if _, err := send(nil); err != nil {
				n.fail(err)
				return
			}
		}
	}()
	return callStub(n, c)
}
