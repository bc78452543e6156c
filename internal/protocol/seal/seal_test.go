package seal

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"

	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/testkit"
)

// The fixed vectors are in docs/protocol.md, and package wire's tests check them.

const (
	opener    wire.SessionID = 7
	epochSize                = 1 << epochBits
)

func must[T any](v T, err error) T { return testkit.Value(v, err) }

func random(seed byte) io.Reader { return rand.NewChaCha8([32]byte{seed}) }

func testKey(fill byte) *Key { return must(NewKey(bytes.Repeat([]byte{fill}, KeySize))) }

func flipped(b []byte, bit int) []byte {
	b = bytes.Clone(b)
	b[bit/8] ^= 1 << (bit % 8)
	return b
}

// answered runs a handshake up to the opener's last step.
func answered(t *testing.T, seed byte) (*Opening, []byte, Secrets) {
	t.Helper()
	source := random(seed)
	opening := must(testKey(1).Open(opener, source))
	answer, secrets, err := testKey(1).Answer(opener, opening.Hello, source)
	if err != nil {
		t.Fatal(err)
	}
	return opening, answer, secrets
}

func ciphers() (sender, receiver *Cipher) {
	a, b := [KeySize]byte{1}, [KeySize]byte{2}
	return must(NewCipher(Secrets{a, b})), must(NewCipher(Secrets{b, a}))
}

const text = "a body that must stay secret"

func plain() []byte {
	packet := make([]byte, wire.HeaderSize+len(text)+wire.TagSize)
	copy(packet[wire.HeaderSize:], text)
	return packet
}

func sealed(t *testing.T, c *Cipher, number int64) []byte {
	t.Helper()
	packet := plain()
	if err := c.Seal(packet, number); err != nil {
		t.Fatal(err)
	}
	return packet
}

func opens(c *Cipher, packet []byte, number int64) bool {
	packet = bytes.Clone(packet)
	return c.Open(packet, number) && bytes.HasPrefix(packet[wire.HeaderSize:], []byte(text))
}

func TestKeySize(t *testing.T) {
	for _, size := range []int{0, KeySize - 1, KeySize + 1} {
		if _, err := NewKey(make([]byte, size)); err == nil {
			t.Errorf("a key of %d bytes is accepted", size)
		}
	}
}

func TestSign(t *testing.T) {
	packet, key := plain(), testKey(1)
	testKey(1).Sign(packet)
	if testKey(2).Signed(packet) {
		t.Error("another key accepts the packet")
	}
	for bit := range 8 * len(packet) {
		if key.Signed(flipped(packet, bit)) {
			t.Errorf("flipping bit %d goes unnoticed", bit)
		}
	}
	if !key.Signed(packet) {
		t.Error("the same key rejects the packet")
	}
}

func TestHandshake(t *testing.T) {
	seen := map[[KeySize]byte]bool{}
	for seed := range byte(2) {
		opening, answer, theirs := answered(t, seed)
		ours := must(opening.Finish(answer))
		if ours.Send != theirs.Receive || ours.Receive != theirs.Send {
			t.Error("the two sides disagree")
		}
		seen[ours.Send], seen[ours.Receive] = true, true
	}
	if len(seen) != 4 {
		t.Errorf("two sessions have %d distinct secrets, want 4", len(seen))
	}
}

func TestBadHello(t *testing.T) {
	hello := must(testKey(1).Open(opener, random(0))).Hello
	refused := func(key *Key, id wire.SessionID, hello []byte) bool {
		_, _, err := key.Answer(id, hello, random(1))
		return err != nil
	}
	if refused(testKey(1), opener, hello) {
		t.Fatal("the good hello is refused")
	}
	if !refused(testKey(2), opener, hello) {
		t.Error("another key answers")
	}
	if !refused(testKey(1), opener+1, hello) {
		t.Error("the hello serves for another session id")
	}
	for i := range hello {
		if !refused(testKey(1), opener, flipped(hello, 8*i+7)) || !refused(testKey(1), opener, hello[:i]) {
			t.Errorf("a hello damaged or cut at byte %d is answered", i)
		}
	}
}

func TestBadAnswerThenGood(t *testing.T) {
	opening, good, _ := answered(t, 0)
	_, stale, _ := answered(t, 1)
	lowOrder := make([]byte, len(good))
	bad := [][]byte{lowOrder, stale, opening.Hello, append(bytes.Clone(good), 0)}
	for i := range good {
		bad = append(bad, flipped(good, 8*i+7), good[:i])
	}
	for _, answer := range bad {
		opening, _, theirs := answered(t, 0)
		if _, err := opening.Finish(answer); err == nil {
			t.Fatalf("%x is accepted", answer)
		}
		if ours, err := opening.Finish(good); err != nil || ours.Send != theirs.Receive {
			t.Errorf("after %x, the good answer gives the wrong secrets, or %v", answer, err)
		}
	}
}

func TestNoRandomness(t *testing.T) {
	broken := errors.New("no entropy")
	if _, err := testKey(1).Open(opener, iotest.ErrReader(broken)); !errors.Is(err, broken) {
		t.Errorf("Open gives %v", err)
	}
	opening, _, _ := answered(t, 0)
	if _, _, err := testKey(1).Answer(opener, opening.Hello, iotest.ErrReader(broken)); !errors.Is(err, broken) {
		t.Errorf("Answer gives %v", err)
	}
}

func TestTampering(t *testing.T) {
	sender, receiver := ciphers()
	packet := sealed(t, sender, 1)
	if bytes.Contains(packet, []byte(text)) {
		t.Error("the body is in the clear")
	}
	for bit := range 8 * len(packet) {
		if receiver.Open(flipped(packet, bit), 1) {
			t.Errorf("flipping bit %d goes unnoticed", bit)
		}
	}
	for _, number := range []int64{0, 2, -1, 1 + epochSize, 1 + 1<<32} {
		if receiver.Open(bytes.Clone(packet), number) {
			t.Errorf("packet 1 opens as packet %d", number)
		}
	}
	if sender.Open(bytes.Clone(packet), 1) {
		t.Error("a reflected packet opens")
	}
	if !opens(receiver, packet, 1) {
		t.Error("the intact packet does not open after the forgeries")
	}
}

func TestReorderingAroundEpochs(t *testing.T) {
	sender, _ := ciphers()
	numbers := []int64{1, epochSize - 1, epochSize, epochSize + 1, 2*epochSize - 1, 2 * epochSize, 1<<32 - 1, 1 << 32}
	var packets [][]byte
	for _, n := range numbers {
		packets = append(packets, sealed(t, sender, n))
	}
	for seed := range uint64(100) {
		_, receiver := ciphers()
		for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(numbers)) {
			if !opens(receiver, packets[i], numbers[i]) {
				t.Fatalf("seed %d: packet %d does not open", seed, numbers[i])
			}
		}
	}
}

func TestKeyChangesWithEpoch(t *testing.T) {
	sender, receiver := ciphers()
	for number, firstKey := range map[int64]bool{1<<22 - 1: true, 1 << 22: false} {
		var first epoch
		if err := first.load(&receiver.secrets.Receive, 0); err != nil {
			t.Fatal(err)
		}
		packet := sealed(t, sender, number)
		_, err := first.aead.Open(nil, receiver.nonceFor(number), packet[wire.HeaderSize:], packet[:wire.HeaderSize])
		if (err == nil) != firstKey {
			t.Errorf("opening packet %d with the first epoch's key gives %v", number, err)
		}
	}
}

func TestNoAllocs(t *testing.T) {
	sender, receiver := ciphers()
	key, packet, number := testKey(1), plain(), int64(0)
	allocs := testing.AllocsPerRun(100, func() {
		number++
		if sender.Seal(packet, number) != nil || !receiver.Open(packet, number) {
			t.Fatal("the packet does not open")
		}
		if key.Sign(packet); !key.Signed(packet) {
			t.Fatal("the packet is not signed")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations a packet", allocs)
	}
}

// A forged first packet must not pass for the newest epoch, or the real ones
// would share one slot for the rest of the session.
func TestNoAllocsAroundEpochAfterForgery(t *testing.T) {
	sender, receiver := ciphers()
	if receiver.Open(plain(), 500*epochSize) {
		t.Fatal("the forgery opens")
	}
	before, after, scratch := sealed(t, sender, epochSize-1), sealed(t, sender, epochSize), plain()
	allocs := testing.AllocsPerRun(100, func() {
		if !receiver.Open(append(scratch[:0], after...), epochSize) || !receiver.Open(append(scratch[:0], before...), epochSize-1) {
			t.Fatal("a packet does not open")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations for two reordered packets", allocs)
	}
}
