package ipc

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

var (
	// ErrAbsent means that no daemon listens on the socket.
	ErrAbsent = errors.New("srcpd is not running")
	// ErrRefused means that the daemon would not have the client.
	ErrRefused = errors.New("srcpd refused")
)

// handshake connects and runs exchange after the Greeting. The connection is closed
// if that fails, or if ctx ends first.
func handshake(ctx context.Context, socket string, exchange func(*net.UnixConn, Greeting) error) (*net.UnixConn, error) {
	conn, err := net.DialUnix(Network, nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, explain(socket, err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	greeting, err := Receive[Greeting](conn)
	switch {
	case err != nil:
	case !slices.Contains(greeting.Versions, Version):
		err = fmt.Errorf("%w: it speaks protocol versions %v and this program %d: upgrade the older one", ErrRefused, greeting.Versions, Version)
	case greeting.Refusal != "":
		err = fmt.Errorf("%w: %s", ErrRefused, greeting.Refusal)
	default:
		err = exchange(conn, greeting)
	}
	if !stop() {
		err = os.ErrDeadlineExceeded
	}
	if err != nil {
		_ = conn.Close()
		return nil, explain(socket, err)
	}
	return conn, nil
}

func explain(socket string, err error) error {
	switch {
	case errors.Is(err, ErrRefused):
		return err
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ECONNREFUSED):
		return fmt.Errorf("%w at %s: start it, or set SRCP_DAEMON to its socket", ErrAbsent, socket)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("srcpd's socket %s: %w: join the group that owns it", socket, os.ErrPermission)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, unix.EAGAIN):
		return Unanswered(socket)
	case errors.Is(err, io.EOF), errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.EPIPE):
		return fmt.Errorf("srcpd at %s hung up: see its log", socket)
	}
	return fmt.Errorf("srcpd at %s: %w", socket, err)
}

// Unanswered is the error for a daemon that takes too long.
func Unanswered(socket string) error {
	return fmt.Errorf("srcpd at %s has not answered yet: if that lasts, see whether it is stopped or overloaded", socket)
}

// request returns the Welcome and its descriptors, or the refusal as an error.
func request(conn *net.UnixConn, purpose Purpose, fds ...int) (Welcome, []int, error) {
	if err := Send(conn, Request{Version, purpose}, fds...); err != nil {
		return Welcome{}, nil, err
	}
	welcome, fds, err := ReceiveFiles[Welcome](conn)
	if errors.Is(err, ErrNoDescriptors) {
		err = fmt.Errorf("this program is %w", err)
	} else if err == nil && welcome.Refusal != "" {
		err = fmt.Errorf("%w: %s", ErrRefused, welcome.Refusal)
	}
	if err != nil {
		CloseAll(fds)
		return welcome, nil, err
	}
	return welcome, fds, nil
}

// QueryStatus asks the daemon at socket for a snapshot.
func QueryStatus(ctx context.Context, socket string) (status Status, err error) {
	conn, err := handshake(ctx, socket, func(conn *net.UnixConn, _ Greeting) error {
		_, fds, err := request(conn, ForStatus)
		if err != nil {
			return err
		}
		CloseAll(fds)
		// A read that is shorter than the next message would lose the rest of it.
		encoded, err := io.ReadAll(bufio.NewReaderSize(conn, maxMessage))
		if err != nil {
			return err
		}
		return json.Unmarshal(encoded, &status)
	})
	if err != nil {
		return Status{}, err
	}
	return status, conn.Close()
}

// SendStatus answers a request ForStatus. Hanging up marks the end.
func SendStatus(conn *net.UnixConn, status *Status) error {
	encoded, err := json.Marshal(status)
	if err == nil {
		err = Send(conn, Welcome{})
	}
	for part := range slices.Chunk(encoded, maxMessage) {
		if err == nil {
			_, err = conn.Write(part)
		}
	}
	return err
}

// Attachment is a client's connection to the daemon.
type Attachment struct {
	Control    *net.UnixConn
	Interfaces []string
	MaxPorts   int
	*ClientRings
}

// Attach claims the port of a bound UDP socket from the daemon at socket. With a socket that
// is not bound, the client starts with no port.
func Attach(ctx context.Context, socket string, udp int) (*Attachment, error) {
	a := new(Attachment)
	var err error
	a.Control, err = handshake(ctx, socket, func(conn *net.UnixConn, greeting Greeting) error {
		if ours, err := NamespaceOf(udp); err != nil {
			return err
		} else if ours != greeting.Namespace {
			return fmt.Errorf("%w: the one at %s serves another network namespace: run one in this namespace, and set SRCP_DAEMON to its socket", ErrRefused, socket)
		}
		welcome, fds, err := request(conn, ToAttach, udp)
		if err == nil {
			a.Interfaces, a.MaxPorts = welcome.Interfaces, welcome.MaxPorts
			a.ClientRings, err = OpenClientRings(fds, welcome.SlotSize)
		}
		return err
	})
	if err != nil {
		if a.ClientRings != nil {
			a.Close()
		}
		return nil, err
	}
	return a, nil
}
