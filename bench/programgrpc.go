//go:build linux

package main

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const grpcService, grpcMethod = "bench.Echo", "Echo"

// echoMethod has the signature of grpc.MethodHandler, which is why it is untyped.
//
//nolint:revive // grpc-go chose the order of the parameters.
func echoMethod(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	request := new(wrapperspb.BytesValue)
	return request, decode(request)
}

func serveGRPC(n *node) error {
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: grpcService, Methods: []grpc.MethodDesc{{MethodName: grpcMethod, Handler: echoMethod}}}, nil)
	return n.serveInBackground(server.Serve)
}

// connectGRPC has all callers share one ClientConn, and so one stream.
func connectGRPC(n *node) (newCaller, error) {
	conn, err := grpc.NewClient("passthrough:///"+n.Server.String(),
		grpc.WithContextDialer(n.dialStream), grpc.WithTransportCredentials(insecure.NewCredentials()))
	invoke := func(request message) ([]byte, error) {
		reply := new(wrapperspb.BytesValue)
		err := conn.Invoke(context.Background(), "/"+grpcService+"/"+grpcMethod, wrapperspb.Bytes(request), reply)
		return reply.GetValue(), err
	}
	return func() (call, error) { return invoke, nil }, err
}
