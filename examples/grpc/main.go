// Grpc runs gRPC's own health service, and its generated client, over SRCP. The comments
// show the lines that grpc-go would have.
//
//	go run ./examples/grpc 127.0.0.1:7000
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/srcpgrpc"
)

func run(address string) error {
	s := srcpgrpc.NewServer(srcp.Config{}) // s := grpc.NewServer()
	healthpb.RegisterHealthServer(s, health.NewServer())
	served := make(chan error)
	go func() { served <- s.ListenAndServe(address) }() // s.Serve(listener)

	err := check(address)
	s.GracefulStop()
	return errors.Join(err, <-served)
}

func check(address string) error {
	cc, err := srcpgrpc.NewClient(address, srcp.Config{}) // grpc.NewClient(address, credentials)
	if err != nil {
		return err
	}
	defer cc.Close()
	reply, err := healthpb.NewHealthClient(cc).Check(context.Background(), new(healthpb.HealthCheckRequest))
	if err == nil {
		fmt.Println(reply.GetStatus())
	}
	return err
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: grpc HOST:PORT")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "grpc:", err)
		os.Exit(1)
	}
}
