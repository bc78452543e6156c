// Package tlsauth runs the engine's TLS 1.3 handshakes, through the QUIC interface of
// crypto/tls, and reads certificate files.
package tlsauth

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/seal"
)

// exporterLabel names the session's secrets (RFC 8446, section 7.5).
const exporterLabel = "EXPORTER-srcp 1"

var (
	errBinding  = errors.New("the handshake belongs to another session: something on the path has changed or relayed it")
	errResumed  = errors.New("the peer resumed an earlier TLS session, which would skip the checks of its certificate")
	errTooLong  = fmt.Errorf("this side's certificate chain is too long: a handshake may have %d bytes", engine.MaxHandshakeBytes)
	errSequence = errors.New("the peer's handshake has a record out of turn")
)

// Conversation is one side of a handshake. It is not safe for concurrent use.
type Conversation struct {
	ctx       context.Context
	request   engine.HandshakeRequest
	config    *tls.Config
	startedAt time.Time
	// conn is nil until the first Step.
	conn *tls.QUICConn
	in   recordReader
	out  recordWriter
	// bound is set once the peer has shown the right binding, and complete once crypto/tls is content.
	bound, complete bool
}

// NewConversation prepares a handshake. ctx is for the config's callbacks.
func NewConversation(ctx context.Context, config *tls.Config, request engine.HandshakeRequest) *Conversation {
	config = adapt(config, &request)
	return &Conversation{ctx: ctx, request: request, config: config, startedAt: config.Time()}
}

// Step takes the peer's next bytes, which may be none. It runs the cryptography and the
// config's callbacks. No Step may follow one with a Result or an Err.
func (c *Conversation) Step(in []byte) engine.HandshakeStep {
	result, err := c.step(in)
	if err == nil && c.out.total > engine.MaxHandshakeBytes-alertRecordSize {
		err = errTooLong
	}
	if err == nil {
		return engine.HandshakeStep{Output: c.out.take(), Result: result}
	}
	if _, misnamed := errors.AsType[x509.HostnameError](err); misnamed {
		err = fmt.Errorf("%w (if it is meant to bear another name, give that in SRCP_SERVER_NAME)", err)
	}
	// What was prepared may hold our certificate, which this peer has not earned.
	c.out.take()
	if _, theirs := errors.AsType[peerAlertError](err); !theirs {
		c.out.alert(alertFor(err))
	}
	return engine.HandshakeStep{Output: c.out.take(), Err: err}
}

func (c *Conversation) step(in []byte) (*engine.HandshakeResult, error) {
	if c.conn == nil {
		if err := c.start(); err != nil {
			return nil, err
		}
	}
	for c.in.add(in); ; {
		kind, data, err := c.in.next()
		switch {
		case err != nil || kind == noRecord:
			return nil, err
		case kind == alertRecord && len(data) == 1:
			return nil, peerAlertError{tls.AlertError(data[0])}
		case kind == doneRecord && c.complete && c.request.Client:
			return c.result()
		case kind != initialRecord && kind != handshakeRecord, c.complete:
			return nil, errSequence
		}
		if err := c.conn.HandleData(kind.level(), data); err != nil {
			return nil, err
		}
		if err := c.takeEvents(); err != nil {
			return nil, err
		}
		if c.complete && !c.request.Client {
			// The client waits for this, so that it hears of a refusal before it has sent anything.
			c.out.write(doneRecord, nil)
			return c.result()
		}
	}
}

func (c *Conversation) start() error {
	open := tls.QUICServer
	if c.request.Client {
		open = tls.QUICClient
	}
	c.conn = open(&tls.QUICConfig{TLSConfig: c.config})
	c.conn.SetTransportParameters(c.request.Binding.Ours)
	if err := c.conn.Start(c.ctx); err != nil {
		return err
	}
	return c.takeEvents()
}

func (c *Conversation) takeEvents() (err error) {
	for err == nil {
		e := c.conn.NextEvent()
		sealed := e.Level == tls.QUICEncryptionLevelHandshake
		switch {
		case e.Kind == tls.QUICNoEvent:
			return nil
		case e.Kind == tls.QUICErrorEvent:
			err = e.Err
		case e.Kind == tls.QUICSetReadSecret && sealed:
			err = c.in.setSecret(e.Data)
		case e.Kind == tls.QUICSetWriteSecret && sealed:
			err = c.out.setSecret(e.Data)
		case e.Kind == tls.QUICWriteData && sealed:
			c.out.write(handshakeRecord, e.Data)
		case e.Kind == tls.QUICWriteData:
			c.out.write(initialRecord, e.Data)
		case e.Kind == tls.QUICTransportParameters:
			if c.bound = bytes.Equal(e.Data, c.request.Binding.Theirs); !c.bound {
				err = errBinding
			}
		case e.Kind == tls.QUICHandshakeDone:
			c.complete = true
		}
	}
	return err
}

func (c *Conversation) result() (*engine.HandshakeResult, error) {
	state := c.conn.ConnectionState()
	switch {
	case !c.bound:
		return nil, errBinding
	case state.DidResume:
		return nil, errResumed
	}
	if err := samePeer(c.request.Previous, &state); err != nil {
		return nil, err
	}
	secrets, err := state.ExportKeyingMaterial(exporterLabel, nil, 2*seal.KeySize)
	if err != nil {
		return nil, err
	}
	result := &engine.HandshakeResult{State: &state, Lifetime: lifetime(&state, c.startedAt, c.config.Time())}
	ours, theirs := secrets[:seal.KeySize], secrets[seal.KeySize:]
	if !c.request.Client {
		ours, theirs = theirs, ours
	}
	result.Secrets = seal.Secrets{Send: [seal.KeySize]byte(ours), Receive: [seal.KeySize]byte(theirs)}
	return result, nil
}

// Close ends the goroutine that crypto/tls keeps during a handshake.
func (c *Conversation) Close() {
	if c.conn != nil {
		_ = c.conn.Close()
	}
}
