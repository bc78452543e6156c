//go:build linux

package main

import (
	"context"

	"github.com/quic-go/quic-go"
)

// quicContender is one stream of quic-go, with its windows opened from the start
// as far as SRCP's can be.
type quicContender struct{}

const quicWindow = 8 << 20

var quicConfig = &quic.Config{
	InitialStreamReceiveWindow: quicWindow, MaxStreamReceiveWindow: quicWindow,
	InitialConnectionReceiveWindow: quicWindow, MaxConnectionReceiveWindow: quicWindow,
}

func (quicContender) listen(j *job) (func() (link, error), error) {
	config, err := serverTLS()
	if err != nil {
		return nil, err
	}
	l, err := quic.ListenAddr(j.Server.String(), config, quicConfig)
	return func() (link, error) {
		conn, err := l.Accept(context.Background())
		if err != nil {
			return nil, err
		}
		return quicLink(conn.AcceptStream(context.Background()))
	}, err
}

func (quicContender) dial(j *job) (link, error) {
	conn, err := quic.DialAddr(context.Background(), j.Server.String(), clientTLS, quicConfig)
	if err != nil {
		return nil, err
	}
	return quicLink(conn.OpenStream())
}

func quicLink(stream *quic.Stream, err error) (link, error) {
	return newStreamLink(stream), err
}
