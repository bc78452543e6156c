//go:build linux

package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// tcpContender is TCP with Go's defaults, which include TCP_NODELAY. To spin, it
// takes the socket away from Go's poller and makes raw system calls.
type tcpContender struct {
	spin bool
	// buffered writes through bufio, and tls through TLS 1.3.
	buffered, tls bool
	// congestion names the sender's algorithm, or is empty for the system's.
	congestion string
}

func (c tcpContender) listen(j *job) (func() (link, error), error) {
	config, err := serverTLS()
	if err != nil {
		return nil, err
	}
	l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(j.Server))
	return func() (link, error) {
		defer l.Close()
		conn, err := l.AcceptTCP()
		if err == nil && c.tls {
			return newStreamLink(tls.Server(conn, config)), nil
		}
		return c.link(conn, err)
	}, err
}

func (c tcpContender) dial(j *job) (link, error) {
	var dialer net.Dialer
	if c.congestion != "" {
		dialer.Control = func(_, _ string, raw syscall.RawConn) (err error) {
			failed := raw.Control(func(fd uintptr) {
				err = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, c.congestion)
			})
			return errors.Join(failed, err)
		}
	}
	return c.link(dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, j.Server))
}

func (c tcpContender) link(conn *net.TCPConn, err error) (link, error) {
	switch {
	case err != nil:
		return nil, err
	case c.spin:
		return spinOn(conn)
	case c.tls:
		return newStreamLink(tls.Client(conn, clientTLS)), nil
	case c.buffered:
		return bufferedLink{bufio.NewReaderSize(conn, streamBuffer), bufio.NewWriterSize(conn, streamBuffer), conn}, nil
	}
	return newStreamLink(conn), nil
}

// bufferedLink writes when its buffer is full, or on a flush.
type bufferedLink struct {
	in  *bufio.Reader
	out *bufio.Writer
	io.Closer
}

func (l bufferedLink) send(msg []byte) error {
	_, err := l.out.Write(msg)
	return err
}

func (l bufferedLink) flush() error { return l.out.Flush() }

func (l bufferedLink) receive(msg []byte) error {
	_, err := io.ReadFull(l.in, msg)
	return err
}

// spinningSocket is a connected, non-blocking descriptor that never sleeps.
type spinningSocket int

// spinOn replaces conn, which it closes.
func spinOn(conn interface {
	syscall.Conn
	io.Closer
}) (link, error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	if failed := raw.Control(func(original uintptr) { fd, err = unix.Dup(int(original)) }); failed != nil {
		return nil, failed
	}
	return streamLink{spinningSocket(fd), spinningSocket(fd)}, err
}

func (s spinningSocket) Read(b []byte) (int, error) { return s.call(unix.SYS_RECVFROM, b) }

func (s spinningSocket) Write(b []byte) (written int, err error) {
	for written < len(b) && err == nil {
		var n int
		n, err = s.call(unix.SYS_SENDTO, b[written:])
		written += n
	}
	return written, err
}

func (s spinningSocket) Close() error { return unix.Close(int(s)) }

func (s spinningSocket) call(trap uintptr, b []byte) (int, error) {
	for {
		n, _, errno := unix.RawSyscall6(trap, uintptr(s), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0)
		switch {
		case errno == unix.EAGAIN:
		case errno != 0:
			return 0, errno
		case n == 0:
			return 0, io.EOF
		default:
			return int(n), nil
		}
	}
}
