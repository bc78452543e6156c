//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/netip"
	"runtime"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

const payloadSize = 64

// payload crosses a channel by value, so that neither side allocates or shares a buffer.
type payload [payloadSize]byte

// call sends a request and returns the reply, which is valid until the next call.
type call func(request message) (reply []byte, err error)

// newCaller prepares the call of one goroutine.
type newCaller func() (call, error)

// ordinaryProgram is written against net.Conn, and so is the same for every contender.
// Neither half cleans up: its process ends with the measurement.
type ordinaryProgram struct {
	// serve returns once it is listening.
	serve   func(*node) error
	connect func(*node) (newCaller, error)
}

var ordinaryPrograms = map[string]ordinaryProgram{
	"echo":      {serveEcho, connectEcho},
	"handoff":   {serveEcho, connectHandoff},
	"dial":      {serveEcho, connectEachTime},
	"http":      {serveHTTP, connectHTTP},
	"grpc":      {serveGRPC, connectGRPC},
	"multiplex": {serveMultiplexed, connectMultiplexed},
	"raft":      {followRaft, leadRaft},

	"endpoint":     {serveMultiplexed, connectEndpoint},
	"rpc":          {serveRPC((*rpc.Server).Handle), connectRPC},
	"rpc inline":   {serveRPC((*rpc.Server).HandleInline), connectRPC},
	"net/rpc":      {serveNetRPC, connectNetRPC},
	"drpc":         {serveDRPC, connectDRPC},
	"stubs":        {serveStubs, withStubs(callStub)},
	"stubs stream": {serveStubs, withStubs(streamStub)},
	"stubs beside": {serveStubs, withStubs(callBesideStream)},
}

// runningServer tells a client where to call, and whose processor time to count.
type runningServer struct {
	Address netip.AddrPort
	PID     int
}

// node is one process of a program, with the contender as its network.
type node struct {
	*job
	// config is nil for TCP and Unix sockets.
	config *srcp.Config
	paths  pathSample
	// failed ends with the first error that any goroutine passes to fail.
	failed context.Context
	fail   context.CancelCauseFunc
}

func newNode(j *job) *node {
	n := &node{job: j}
	if ours, ok := contenders[j.Contender].(srcpContender); ok {
		n.config = new(ours.config(j))
	}
	n.failed, n.fail = context.WithCancelCause(context.Background())
	return n
}

func (n *node) listenStream(address netip.AddrPort) (net.Listener, error) {
	switch {
	case n.Contender == overUnix:
		return net.Listen("unix", unixName(address.String()))
	case n.Contender == overTLS:
		return tls.Listen("tcp", address.String(), mutualTLS())
	case n.config == nil:
		return net.Listen("tcp", address.String())
	}
	return srcp.ListenStream(address.String(), *n.config)
}

func (n *node) dialStream(ctx context.Context, address string) (net.Conn, error) {
	switch {
	case n.Contender == overUnix:
		return new(net.Dialer).DialContext(ctx, "unix", unixName(address))
	case n.Contender == overTLS:
		return (&tls.Dialer{Config: mutualTLS()}).DialContext(ctx, "tcp", address)
	case n.config == nil:
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	conn, err := srcp.Dial(ctx, address, *n.config)
	if err != nil {
		return nil, err
	}
	n.paths.watch(conn.Stats)
	return conn, nil
}

func (n *node) dialServer() (net.Conn, error) {
	return n.dialStream(context.Background(), n.Server.String())
}

// serveInBackground returns once it is listening.
func (n *node) serveInBackground(serve func(net.Listener) error) error {
	l, err := n.listenStream(n.Server)
	if err == nil {
		go func() { n.fail(serve(l)) }()
	}
	return err
}

// programServer serves until the benchmark closes our input.
func programServer(j *job) error {
	if err := j.checkAlone(j.Client.Addr()); err != nil {
		return err
	}
	n := newNode(j)
	if err := ordinaryPrograms[j.Program].serve(n); err != nil {
		return err
	}
	figures{}.print()
	if j.Busy {
		for range runtime.GOMAXPROCS(0) {
			go func() { n.fail(hog(j)) }()
		}
	}
	ended := make(chan bool, 1)
	go func() { ended <- awaitStep() }()
	select {
	case <-ended:
		return nil
	case <-n.failed.Done():
		return context.Cause(n.failed)
	}
}

func programClient(j *job) error {
	if err := j.checkAlone(j.Server.Addr()); err != nil {
		return err
	}
	n := newNode(j)
	prepare, err := ordinaryPrograms[j.Program].connect(n)
	if err != nil {
		return err
	}
	calls := make([]call, j.Peers)
	for i := range calls {
		if calls[i], err = prepare(); err != nil {
			return err
		}
	}
	f, err := n.timeCalls(calls)
	if err != nil {
		return err
	}
	maps.Copy(f, n.paths.figures())
	f.print()
	return nil
}
