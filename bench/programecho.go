//go:build linux

package main

import (
	"errors"
	"io"
	"net"
)

func serveEcho(n *node) error { return n.serveEach(echoStream) }

// serveEach gives every stream a goroutine. A stream that fails is left for the client
// to report, since all of them do when it exits.
func (n *node) serveEach(handle func(net.Conn)) error {
	return n.serveInBackground(func(l net.Listener) error {
		for {
			conn, err := l.Accept()
			if err != nil {
				return err
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	})
}

func echoStream(conn net.Conn) {
	request := make([]byte, payloadSize)
	for {
		if _, err := io.ReadFull(conn, request); err != nil {
			return
		}
		if _, err := conn.Write(request); err != nil {
			return
		}
	}
}

func roundTrip(conn net.Conn, request, reply []byte) error {
	_, err := conn.Write(request)
	if err == nil {
		_, err = io.ReadFull(conn, reply)
	}
	return err
}

// connectEcho gives each caller a stream of its own.
func connectEcho(n *node) (newCaller, error) {
	return func() (call, error) {
		conn, err := n.dialServer()
		reply := make([]byte, payloadSize)
		return func(request message) ([]byte, error) { return reply, roundTrip(conn, request, reply) }, err
	}, nil
}

// connectHandoff has another goroutine read the replies, as most client libraries do.
func connectHandoff(n *node) (newCaller, error) {
	return func() (call, error) {
		conn, err := n.dialServer()
		if err != nil {
			return nil, err
		}
		replies := make(chan payload, 1)
		go func() {
			for got := new(payload); ; replies <- *got {
				if _, err := io.ReadFull(conn, got[:]); err != nil {
					n.fail(err)
					return
				}
			}
		}()
		var reply payload
		return func(request message) ([]byte, error) {
			if _, err := conn.Write(request); err != nil {
				return nil, err
			}
			reply = <-replies
			return reply[:], nil
		}, nil
	}, nil
}

// connectEachTime dials and closes a stream for every call.
func connectEachTime(n *node) (newCaller, error) {
	return func() (call, error) {
		reply := make([]byte, payloadSize)
		return func(request message) ([]byte, error) {
			conn, err := n.dialServer()
			if err != nil {
				return nil, err
			}
			return reply, errors.Join(roundTrip(conn, request, reply), conn.Close())
		}, nil
	}, nil
}
