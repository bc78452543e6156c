//go:build linux

package main

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"

	"github.com/quic-go/quic-go"
)

// quicContender is one stream of quic-go, with its windows opened from the start
// as far as SRCP's can be.
type quicContender struct{}

const (
	quicProtocol = "bench"
	quicWindow   = 8 << 20
)

var quicConfig = &quic.Config{
	InitialStreamReceiveWindow: quicWindow, MaxStreamReceiveWindow: quicWindow,
	InitialConnectionReceiveWindow: quicWindow, MaxConnectionReceiveWindow: quicWindow,
}

func (quicContender) listen(j *job) (func() (link, error), error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	if err != nil {
		return nil, err
	}
	l, err := quic.ListenAddr(j.Server.String(), &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		NextProtos:   []string{quicProtocol},
	}, quicConfig)
	return func() (link, error) {
		conn, err := l.Accept(context.Background())
		if err != nil {
			return nil, err
		}
		return quicLink(conn.AcceptStream(context.Background()))
	}, err
}

func (quicContender) dial(j *job) (link, error) {
	// The server is our own process, with a certificate made a moment ago.
	conn, err := quic.DialAddr(context.Background(), j.Server.String(), &tls.Config{InsecureSkipVerify: true, NextProtos: []string{quicProtocol}}, quicConfig)
	if err != nil {
		return nil, err
	}
	return quicLink(conn.OpenStream())
}

func quicLink(stream *quic.Stream, err error) (link, error) {
	return streamLink{bufio.NewReaderSize(stream, readBuffer), stream}, err
}
