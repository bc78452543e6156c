package xsk

import (
	"bytes"
	"encoding/binary"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

// testEtherType is set aside by the IEEE for experiments.
var testEtherType = []byte{0x88, 0xb5}

var (
	must       = testkit.Must
	eventually = testkit.Poll{Interval: time.Millisecond, Limit: 10 * time.Second}.Until
)

func openOn(t *testing.T, h *testlan.Host, c Config) (s *Socket) {
	t.Helper()
	c.Interface = h.Index
	var err error
	h.Do(func() { s, err = Open(c) })
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// redirect sends the frames of testEtherType that reach queue 0 of h to s.
func redirect(t *testing.T, h *testlan.Host, s *Socket, mode link.XDPAttachFlags) {
	t.Helper()
	const xdpPass = 2
	sockets, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.XSKMap, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	must(t, err)
	defer sockets.Close()
	must(t, sockets.Put(uint32(0), uint32(s.FD())))
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{
		asm.Mov.Imm(asm.R0, xdpPass),
		asm.LoadMem(asm.R2, asm.R1, 0, asm.Word), // data
		asm.LoadMem(asm.R3, asm.R1, 4, asm.Word), // data_end
		asm.Add.Imm(asm.R2, minFrame),
		asm.JGT.Reg(asm.R2, asm.R3, "exit"),
		asm.LoadMem(asm.R2, asm.R2, -2, asm.Half),
		asm.JNE.Imm(asm.R2, int32(binary.NativeEndian.Uint16(testEtherType)), "exit"),
		asm.LoadMapPtr(asm.R1, sockets.FD()),
		asm.Mov.Imm(asm.R2, 0),
		asm.Mov.Imm(asm.R3, xdpPass),
		asm.FnRedirectMap.Call(),
		asm.Return().WithSymbol("exit"),
	}})
	must(t, err)
	defer program.Close()
	h.Do(func() {
		attached, err := link.AttachXDP(link.XDPOptions{Program: program, Interface: h.Index, Flags: mode})
		must(t, err)
		t.Cleanup(func() { must(t, attached.Close()) })
	})
}

// wire is a socket on host a that sends to a socket on host b.
type wire struct {
	a, b     *testlan.Host
	from, to *Socket
}

func newWire(t *testing.T, c Config, mode link.XDPAttachFlags, opts ...testlan.Option) wire {
	t.Helper()
	a, b := testlan.Pair(t, opts...)
	w := wire{a, b, openOn(t, a, c), openOn(t, b, c)}
	redirect(t, b, w.to, mode)
	return w
}

func inBothModes(t *testing.T, test func(*testing.T, link.XDPAttachFlags)) {
	t.Run("driver", func(t *testing.T) { test(t, link.XDPDriverMode) })
	t.Run("generic", func(t *testing.T) { test(t, link.XDPGenericMode) })
}

// numbered returns a frame whose contents depend on its number.
func numbered(number, length int) []byte {
	frame := bytes.Repeat([]byte{byte(number), byte(number >> 8)}, length)[:length]
	copy(frame[12:], testEtherType)
	return frame
}

func queue(t *testing.T, s *Socket, frame []byte) {
	t.Helper()
	buf := s.Reserve()
	if buf == nil {
		t.Fatal("no free frame")
	}
	s.Commit(copy(buf, frame))
}

func flush(t *testing.T, s *Socket) {
	t.Helper()
	if pending, err := s.Flush(); pending || err != nil {
		t.Fatalf("Flush = %v, %v", pending, err)
	}
}

// expect receives one frame, checks it, and leaves it unreleased.
func expect(t *testing.T, s *Socket, want []byte) []byte {
	t.Helper()
	var got [1][]byte
	eventually(t, "a frame arrives", func() bool { return s.Receive(got[:]) == 1 })
	if !bytes.Equal(got[0], want) {
		t.Fatalf("received %x, want %x", got[0], want)
	}
	return got[0]
}

func stats(t *testing.T, s *Socket) Stats {
	t.Helper()
	st, err := s.Stats()
	must(t, err)
	return st
}

func expectFreeFrames(t *testing.T, s *Socket, want int) {
	t.Helper()
	eventually(t, "every frame is free", func() bool { s.reap(); return len(s.tx.free) == want })
	distinct := map[uint64]bool{}
	for _, addr := range s.tx.free {
		distinct[addr] = true
	}
	if len(distinct) != want {
		t.Fatalf("%d distinct free frames, want %d", len(distinct), want)
	}
}
