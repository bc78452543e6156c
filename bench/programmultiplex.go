//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"

	"github.com/srcp/srcp/srcp"
)

// This program alone differs between contenders. Many callers share one Endpoint, with
// no batching of their own, or one TCP stream, which is batched by hand.

func serveMultiplexed(n *node) error {
	if n.config == nil {
		return n.serveEach(echoBatches)
	}
	ep, err := srcp.Listen(n.Server.String(), *n.config)
	if err == nil {
		go func() { n.fail(echoMessages(ep)) }()
	}
	return err
}

func echoMessages(ep *srcp.Endpoint) error {
	request := make([]byte, payloadSize)
	for {
		size, from, err := ep.RecvFrom(request)
		if err == nil {
			err = ep.SendTo(request[:size], from)
		}
		if err != nil {
			return err
		}
	}
}

// echoBatches flushes only when its next read could block.
func echoBatches(conn net.Conn) {
	in, out := bufio.NewReaderSize(conn, streamBuffer), bufio.NewWriterSize(conn, streamBuffer)
	request := make([]byte, payloadSize)
	for {
		_, err := io.ReadFull(in, request)
		if err == nil {
			_, err = out.Write(request)
		}
		if err == nil && in.Buffered() < payloadSize {
			err = out.Flush()
		}
		if err != nil {
			return
		}
	}
}

func connectMultiplexed(n *node) (newCaller, error) {
	open := openSharedEndpoint
	if n.config == nil {
		open = openBatchedStream
	}
	m := &multiplexer{waiting: map[uint64]chan<- payload{}}
	if err := open(n, m); err != nil {
		return nil, err
	}
	go func() { n.fail(m.dispatch()) }()
	return m.newCaller, nil
}

func openSharedEndpoint(n *node, m *multiplexer) error {
	ep, err := srcp.Listen(":0", *n.config)
	if err != nil {
		return err
	}
	n.paths.watch(ep.Stats)
	m.send = func(request []byte) error { return ep.SendTo(request, n.Server) }
	m.receive = (&srcpLink{Endpoint: ep}).receive
	return nil
}

func openBatchedStream(n *node, m *multiplexer) error {
	conn, err := n.dialServer()
	if err != nil {
		return err
	}
	queue := make(chan []byte, n.Peers)
	go func() { n.fail(writeBatches(conn, queue)) }()
	// A caller leaves its request alone until the reply comes, so it needs no copy.
	m.send = func(request []byte) error {
		queue <- request
		return nil
	}
	m.receive = newStreamLink(conn).receive
	return nil
}

// writeBatches flushes only when the queue is empty.
func writeBatches(conn net.Conn, queue <-chan []byte) error {
	out := bufio.NewWriterSize(conn, streamBuffer)
	for {
		_, err := out.Write(<-queue)
		if len(queue) == 0 {
			// Go runs us straight after the caller that woke us. Without a turn for the
			// others, which grpc-go's writer also gives, most batches are one request.
			runtime.Gosched()
		}
		if err == nil && len(queue) == 0 {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
}

// multiplexer matches replies to callers by the number of the request.
type multiplexer struct {
	// Every caller sends, and only dispatch receives.
	send, receive func([]byte) error

	mu      sync.Mutex
	waiting map[uint64]chan<- payload
}

func (m *multiplexer) newCaller() (call, error) {
	replies := make(chan payload, 1)
	var reply payload
	return func(request message) ([]byte, error) {
		m.mu.Lock()
		m.waiting[request.number()] = replies
		m.mu.Unlock()
		if err := m.send(request); err != nil {
			return nil, err
		}
		reply = <-replies
		return reply[:], nil
	}, nil
}

func (m *multiplexer) dispatch() error {
	reply := make(message, payloadSize)
	for {
		if err := m.receive(reply); err != nil {
			return err
		}
		m.mu.Lock()
		caller := m.waiting[reply.number()]
		delete(m.waiting, reply.number())
		m.mu.Unlock()
		if caller == nil {
			return fmt.Errorf("nobody waits for reply %#x", reply.number())
		}
		caller <- payload(reply)
	}
}
