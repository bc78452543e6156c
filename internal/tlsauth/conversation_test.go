package tlsauth

import (
	"bytes"
	"errors"
	"testing"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/test/testpki"
)

var config = testpki.NewAuthority("test").Member("server")

func begin(t testing.TB, client bool, ours, theirs string) *Conversation {
	request := engine.HandshakeRequest{Client: client, ServerName: "server", Binding: seal.Binding{Ours: []byte(ours), Theirs: []byte(theirs)}}
	c := NewConversation(t.Context(), config, request)
	t.Cleanup(c.Close)
	return c
}

// converse passes each side's bytes to the other, and returns their last steps.
func converse(client, server *Conversation, alter func(flight int, b []byte)) (last [2]engine.HandshakeStep) {
	var b []byte
	for flight := 0; flight == 0 || len(b) > 0; flight++ {
		side := &last[flight%2]
		if side.Err != nil || side.Result != nil {
			break
		}
		*side = [...]*Conversation{client, server}[flight%2].Step(b)
		b = bytes.Clone(side.Output)
		alter(flight, b)
	}
	return last
}

func TestBothSidesGetTheSameSecrets(t *testing.T) {
	last := converse(begin(t, true, "c", "s"), begin(t, false, "s", "c"), func(int, []byte) {})
	if err := errors.Join(last[0].Err, last[1].Err); err != nil {
		t.Fatal(err)
	}
	if c, s := last[0].Result.Secrets, last[1].Result.Secrets; c.Send != s.Receive || c.Receive != s.Send || c.Send == c.Receive {
		t.Error("the secrets do not pair up")
	}
}

func TestAHandshakeCannotBeRelayedToAnotherSession(t *testing.T) {
	for i, server := range []*Conversation{begin(t, false, "other", "c"), begin(t, false, "s", "other")} {
		last := converse(begin(t, true, "c", "s"), server, func(int, []byte) {})
		if !errors.Is(last[i].Err, errBinding) || len(last[i].Output) != alertRecordSize || last[1-i].Err == nil {
			t.Errorf("the last steps are %+v", last)
		}
	}
}

func FuzzAlteredHandshake(f *testing.F) {
	for flight := range byte(4) {
		f.Add(flight, uint16(0), byte(1))
		f.Add(flight, uint16(1300), byte(0x80))
	}
	f.Fuzz(func(t *testing.T, flight byte, at uint16, bits byte) {
		last := converse(begin(t, true, "c", "s"), begin(t, false, "s", "c"), func(n int, b []byte) {
			if n == int(flight%4) {
				b[int(at)%len(b)] ^= max(bits, 1)
			}
		})
		if last[0].Result != nil {
			t.Error("the client noticed nothing")
		}
	})
}

func FuzzRecords(f *testing.F) {
	f.Add(false, begin(f, true, "c", "s").Step(nil).Output)
	f.Add(true, []byte{byte(alertRecord), 0, 0, 0, 1, 42})
	f.Add(true, []byte{byte(doneRecord), 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, client bool, b []byte) {
		if step := begin(t, client, "s", "c").Step(b); step.Result != nil {
			t.Error("a handshake ended without an answer")
		}
	})
}

func FuzzPEM(f *testing.F) {
	chain, key := testpki.PEM(config.Certificates[0])
	f.Add(append(chain, key...))
	f.Fuzz(func(t *testing.T, text []byte) {
		if certificates, err := ParseCertificates(text); (err == nil) != (len(certificates) > 0) {
			t.Errorf("%d certificates, and the error %v", len(certificates), err)
		}
		if CheckPrivateKey(text) == nil && !bytes.Contains(text, []byte("PRIVATE KEY")) {
			t.Error("it found a key")
		}
	})
}
