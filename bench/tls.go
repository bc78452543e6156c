//go:build linux

package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
)

const protocolName = "bench"

// clientTLS trusts anyone: the server is our own process, with a certificate made
// a moment ago.
var clientTLS = &tls.Config{InsecureSkipVerify: true, NextProtos: []string{protocolName}}

func serverTLS() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		NextProtos:   []string{protocolName},
	}, err
}
