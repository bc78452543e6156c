//go:build linux

package main

import (
	"errors"

	"github.com/xtaci/kcp-go/v5"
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

func (kcpContender) listen(j *job) (func() (link, error), error) {
	l, err := kcp.ListenWithOptions(j.Server.String(), nil, 0, 0)
	if err != nil {
		return nil, err
	}
	return func() (link, error) { return kcpLink(l.AcceptKCP()) }, errors.Join(l.SetReadBuffer(kcpBuffer), l.SetWriteBuffer(kcpBuffer))
}

func (kcpContender) dial(j *job) (link, error) {
	s, err := kcp.DialWithOptions(j.Server.String(), nil, 0, 0)
	if err == nil {
		err = errors.Join(s.SetReadBuffer(kcpBuffer), s.SetWriteBuffer(kcpBuffer))
	}
	return kcpLink(s, err)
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
