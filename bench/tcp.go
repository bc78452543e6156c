//go:build linux

package main

import (
	"bufio"
	"context"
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
	// congestion names the sender's algorithm, or is empty for the system's.
	congestion string
}

func (c tcpContender) listen(j *job) (func() (link, error), error) {
	l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(j.Server))
	return func() (link, error) {
		defer l.Close()
		return c.link(l.AcceptTCP())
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
	if err != nil {
		return nil, err
	}
	if c.spin {
		return spinOn(conn)
	}
	return streamLink{bufio.NewReaderSize(conn, readBuffer), conn}, nil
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
