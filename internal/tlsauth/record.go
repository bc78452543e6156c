package tlsauth

import (
	"crypto/cipher"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/seal"
)

// recordKind starts each record of a handshake's bytes. The length of the rest follows.
type recordKind uint8

const (
	noRecord recordKind = iota
	// initialRecord and handshakeRecord hold TLS messages of those levels.
	initialRecord
	handshakeRecord
	// doneRecord is the server's last, and empty.
	doneRecord
	// alertRecord holds the code of a TLS alert.
	alertRecord
)

const (
	recordHeaderSize = 5
	alertRecordSize  = recordHeaderSize + 1
)

var errRecord = errors.New("the peer's handshake is damaged")

func (k recordKind) sealed() bool { return k == handshakeRecord || k == doneRecord }

func (k recordKind) level() tls.QUICEncryptionLevel {
	if k.sealed() {
		return tls.QUICEncryptionLevelHandshake
	}
	return tls.QUICEncryptionLevelInitial
}

// recordKey hides one direction's certificates, as TLS does over TCP.
type recordKey struct {
	aead    cipher.AEAD
	records uint64
}

func (k *recordKey) setSecret(secret []byte) (err error) {
	k.aead, err = seal.NewAEAD(secret, "srcp 1 handshake")
	return err
}

func (k *recordKey) nextNonce() []byte {
	k.records++
	return binary.BigEndian.AppendUint64(make([]byte, 4, k.aead.NonceSize()), k.records-1)
}

type recordWriter struct {
	recordKey
	pending []byte
	total   int
}

// write needs a secret for the kinds that are sealed. crypto/tls gives that before any such data.
func (w *recordWriter) write(kind recordKind, data []byte) {
	size := len(data)
	if kind.sealed() {
		size += w.aead.Overhead()
	}
	header := binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(size))
	if kind.sealed() {
		data = w.aead.Seal(nil, w.nextNonce(), data, header)
	}
	w.pending = append(append(w.pending, header...), data...)
	w.total += len(header) + size
}

func (w *recordWriter) alert(code tls.AlertError) { w.write(alertRecord, []byte{byte(code)}) }

func (w *recordWriter) take() (pending []byte) {
	pending, w.pending = w.pending, nil
	return pending
}

type recordReader struct {
	recordKey
	pending []byte
}

func (r *recordReader) add(b []byte) { r.pending = append(r.pending, b...) }

// next returns noRecord until one is whole.
func (r *recordReader) next() (kind recordKind, data []byte, err error) {
	if len(r.pending) < recordHeaderSize {
		return noRecord, nil, nil
	}
	header, rest := r.pending[:recordHeaderSize], r.pending[recordHeaderSize:]
	kind = recordKind(header[0])
	size := binary.BigEndian.Uint32(header[1:])
	switch {
	case kind == noRecord || size > engine.MaxHandshakeBytes || kind.sealed() && r.aead == nil:
		return noRecord, nil, errRecord
	case len(rest) < int(size):
		return noRecord, nil, nil
	}
	if data, r.pending = rest[:size], rest[size:]; kind.sealed() {
		if data, err = r.aead.Open(data[:0], r.nextNonce(), data, header); err != nil {
			return noRecord, nil, errRecord
		}
	}
	return kind, data, nil
}

// Alerts of RFC 8446, section 6.
const (
	alertHandshakeFailure    = 40
	alertBadCertificate      = 42
	alertCertificateExpired  = 45
	alertUnknownCA           = 48
	alertUnrecognizedName    = 112
	alertCertificateRequired = 116
)

func alertFor(err error) tls.AlertError {
	if alert, ok := errors.AsType[tls.AlertError](err); ok {
		return alert
	}
	return alertHandshakeFailure
}

// peerAlertError is the peer's reason to end a handshake.
type peerAlertError struct{ alert tls.AlertError }

func (e peerAlertError) Unwrap() error { return e.alert }

func (e peerAlertError) Error() string {
	switch e.alert {
	case alertBadCertificate:
		return "the peer does not accept this side's certificate; its own log says why"
	case alertCertificateExpired:
		return "the peer finds that this side's certificate has expired, or is not yet valid"
	case alertUnknownCA:
		return "the peer does not trust the authority that signed this side's certificate"
	case alertUnrecognizedName:
		return "the peer has no certificate to show"
	case alertCertificateRequired:
		return "the peer requires a certificate, and this side has none from an authority that it trusts"
	}
	return fmt.Sprintf("the peer ended the handshake (%v); its own log says why", e.alert)
}
