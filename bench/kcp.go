//go:build linux

package main

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"github.com/xtaci/kcp-go/v5"
	"golang.org/x/sys/unix"
)

// kcpContender is kcp-go in its fastest documented mode: no delay, fast resend and
// no congestion control, with neither encryption nor error correction.
type kcpContender struct{}

const (
	// kcpWindow is in packets. A larger one is slower, since every flush scans it.
	kcpWindow = 1024
	kcpMTU    = 1472
	// kcpBuffer is what SRCP asks of its socket.
	kcpBuffer = 4 << 20
)

// kcpSocket forces its buffers past the system's limit, as SRCP and quic-go do.
func kcpSocket(local netip.AddrPort) (net.PacketConn, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		failed := raw.Control(func(fd uintptr) {
			err = errors.Join(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, kcpBuffer),
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, kcpBuffer))
		})
		return errors.Join(failed, err)
	}}
	return config.ListenPacket(context.Background(), "udp4", local.String())
}

func (kcpContender) listen(j *job) (func() (link, error), error) {
	conn, err := kcpSocket(j.Server)
	if err != nil {
		return nil, err
	}
	l, err := kcp.ServeConn(nil, 0, 0, conn)
	return func() (link, error) { return kcpLink(l.AcceptKCP()) }, err
}

func (kcpContender) dial(j *job) (link, error) {
	conn, err := kcpSocket(j.Client)
	if err != nil {
		return nil, err
	}
	return kcpLink(kcp.NewConn(j.Server.String(), nil, 0, 0, conn))
}

func kcpLink(s *kcp.UDPSession, err error) (link, error) {
	if err != nil {
		return nil, err
	}
	const noDelay, leastInterval, fastResend, noCongestionControl = 1, 10, 2, 1
	s.SetNoDelay(noDelay, leastInterval, fastResend, noCongestionControl)
	s.SetWindowSize(kcpWindow, kcpWindow)
	if !s.SetMtu(kcpMTU) {
		return nil, errors.New("kcp-go refused the MTU")
	}
	return newStreamLink(s), nil
}
