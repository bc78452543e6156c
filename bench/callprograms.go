//go:build linux

package main

import (
	"context"
	"net"
	netrpc "net/rpc"

	"storj.io/drpc"
	"storj.io/drpc/drpcconn"
	"storj.io/drpc/drpcserver"

	"github.com/srcp/srcp/srcp/rpc"
)

const echoName = "Echo.Echo"

// connectEndpoint makes round trips with nothing on top.
func connectEndpoint(n *node) (newCaller, error) {
	m, reply := new(multiplexer), make([]byte, payloadSize)
	roundTrip := func(request message) ([]byte, error) {
		if err := m.send(request); err != nil {
			return nil, err
		}
		return reply, m.receive(reply)
	}
	return func() (call, error) { return roundTrip, nil }, openSharedEndpoint(n, m)
}

func serveRPC(handle func(*rpc.Server, string, rpc.Handler)) func(*node) error {
	return func(n *node) error {
		s := rpc.NewServer(rpc.ServerConfig{Network: *n.config})
		handle(s, echoName, func(_ context.Context, request []byte) ([]byte, error) { return request, nil })
		_, err := s.Listen(n.Server.String())
		if err == nil {
			go func() { n.fail(s.Serve()) }()
		}
		return err
	}
}

func connectRPC(n *node) (newCaller, error) {
	c, err := rpc.NewClient(n.Server.String(), rpc.ClientConfig{Network: *n.config})
	if err != nil {
		return nil, err
	}
	n.paths.watch(c.Stats)
	return func() (call, error) {
		reply := make([]byte, payloadSize)
		return func(request message) ([]byte, error) { return c.Call(context.Background(), echoName, request, reply) }, nil
	}, nil
}

// Echo is a service of package net/rpc, which needs it to be exported.
type Echo struct{}

// Echo returns the request.
func (Echo) Echo(request []byte, reply *[]byte) error {
	*reply = request
	return nil
}

func serveNetRPC(n *node) error {
	if err := netrpc.Register(Echo{}); err != nil {
		return err
	}
	return n.serveEach(func(conn net.Conn) { netrpc.ServeConn(conn) })
}

// connectNetRPC has all callers share one connection.
func connectNetRPC(n *node) (newCaller, error) {
	conn, err := n.dialServer()
	if err != nil {
		return nil, err
	}
	c := netrpc.NewClient(conn)
	return func() (call, error) {
		var reply []byte
		return func(request message) ([]byte, error) {
			err := c.Call(echoName, []byte(request), &reply)
			return reply, err
		}, nil
	}, nil
}

// drpcBytes is drpc's encoding and its handler, for messages that are a *[]byte.
type drpcBytes struct{}

func (drpcBytes) Marshal(m drpc.Message) ([]byte, error) { return *m.(*[]byte), nil }

func (drpcBytes) Unmarshal(data []byte, m drpc.Message) error {
	into := m.(*[]byte)
	*into = append((*into)[:0], data...)
	return nil
}

func (e drpcBytes) HandleRPC(stream drpc.Stream, _ string) error {
	var request []byte
	if err := stream.MsgRecv(&request, e); err != nil {
		return err
	}
	return stream.MsgSend(&request, e)
}

func serveDRPC(n *node) error {
	return n.serveInBackground(func(l net.Listener) error { return drpcserver.New(drpcBytes{}).Serve(context.Background(), l) })
}

// connectDRPC gives each caller a connection, since one takes a call at a time.
func connectDRPC(n *node) (newCaller, error) {
	return func() (call, error) {
		conn, err := n.dialServer()
		if err != nil {
			return nil, err
		}
		c := drpcconn.New(conn)
		var out, reply []byte
		return func(request message) ([]byte, error) {
			out = request
			err := c.Invoke(context.Background(), echoName, drpcBytes{}, &out, &reply)
			return reply, err
		}, nil
	}, nil
}
