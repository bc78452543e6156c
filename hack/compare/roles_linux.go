package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/srcp/srcp/srcp"
)

// transport is tcp or the name of an SRCP path.
type transport string

const tcp transport = "tcp"

func (t transport) label() string {
	if t == tcp {
		return "TCP"
	}
	return "srcpcat --path " + string(t)
}

// role is one end of a measurement.
type role string

const (
	sender   role = "send"
	receiver role = "receive"
	pinger   role = "ping"
	echoer   role = "echo"
)

const (
	// listeningOn precedes a listener's address, here as in srcpcat -v.
	listeningOn = "listening on "
	// bufferSize is srcpcat's.
	bufferSize = 256 << 10
	pingSize   = 64
	// pingTime leaves warming up well below the median.
	pingTime = 500 * time.Millisecond
)

// stream is a TCP or SRCP connection.
type stream interface {
	net.Conn
	CloseWrite() error
}

func play(r role, via transport, address string) error {
	open := dial
	if r == receiver || r == echoer {
		open = accept
	}
	conn, err := open(via, address)
	if err != nil {
		return err
	}
	switch r {
	case sender:
		err = pump(conn, os.Stdin)
	case receiver:
		err = pump(os.Stdout, conn)
	case pinger:
		err = ping(conn)
	case echoer:
		err = pump(conn, conn)
	default:
		err = fmt.Errorf("unknown role %q", r)
	}
	if err != nil {
		return err
	}
	return finish(conn.(stream))
}

// finish waits until the other end has finished too.
func finish(conn stream) error {
	if err := conn.CloseWrite(); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, conn); err != nil {
		return err
	}
	err := conn.Close()
	if draining, ok := conn.(*srcp.Conn); ok {
		<-draining.Done()
	}
	return err
}

func dial(via transport, address string) (net.Conn, error) {
	if via == tcp {
		return net.Dial("tcp", address)
	}
	return srcp.Dial(context.Background(), address, srcp.Config{Path: srcp.Path(via)})
}

func accept(via transport, address string) (conn net.Conn, err error) {
	var listener net.Listener
	if via == tcp {
		listener, err = net.Listen("tcp", address)
	} else {
		listener, err = srcp.ListenStream(address, srcp.Config{Path: srcp.Path(via)})
	}
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	fmt.Fprintln(os.Stderr, listeningOn+listener.Addr().String())
	return listener.Accept()
}

// pump copies by read and write, as netcat and srcpcat do, and not by splice.
func pump(to io.Writer, from io.Reader) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, bufferSize))
	return err
}

// ping prints the median round trip.
func ping(conn net.Conn) error {
	message := make([]byte, pingSize)
	var trips []time.Duration
	for end := time.Now().Add(pingTime); len(trips) == 0 || time.Now().Before(end); {
		began := time.Now()
		if _, err := conn.Write(message); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, message); err != nil {
			return err
		}
		trips = append(trips, time.Since(began))
	}
	slices.Sort(trips)
	_, err := fmt.Println(trips[len(trips)/2])
	return err
}
