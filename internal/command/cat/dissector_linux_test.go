package cat_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/pcapgo"

	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/pcap"
)

// tally is what tshark makes of the packets from one host.
type tally struct {
	packets, bytes, direct, data, retransmissions, gaps, holes uint64
}

// tallies counts the packets inside the session by source, as a stream's statistics do.
func tallies(t *testing.T, name string) map[netip.Addr]tally {
	t.Helper()
	fields := strings.Fields(`ip.src udp.checksum.status srcp.type srcp.length srcp.via_kernel srcp.crc.status srcp.malformed
		srcp.truncated srcp.payload_length srcp.analysis.retransmission srcp.analysis.gap srcp.analysis.hole`)
	bySource := map[netip.Addr]tally{}
	for i, f := range dissect(t, open(t, name, os.O_RDONLY), fields, "-2", "-o", "udp.check_checksum:TRUE") {
		f.expect(t, fmt.Sprint("frame ", i+1), "crc.status=1 malformed= truncated=")
		kind, err := strconv.Atoi(f["srcp.type"])
		if err != nil || f["udp.checksum.status"] != "1" {
			t.Fatalf("frame %d: %v", i+1, f)
		}
		if !wire.Type(kind).InSession() {
			continue
		}
		length, err := strconv.ParseUint(f["srcp.length"], 10, 16)
		must(t, err)
		source := netip.MustParseAddr(f["ip.src"])
		sum := bySource[source]
		sum.packets, sum.bytes = sum.packets+1, sum.bytes+length
		for counter, counts := range map[*uint64]bool{
			&sum.direct:          !f.flag("srcp.via_kernel"),
			&sum.data:            f["srcp.payload_length"] != "" && f["srcp.payload_length"] != "0",
			&sum.retransmissions: f["srcp.analysis.retransmission"] != "",
			&sum.gaps:            f["srcp.analysis.gap"] != "",
			&sum.holes:           f["srcp.analysis.hole"] != "",
		} {
			if counts {
				*counter++
			}
		}
		bySource[source] = sum
	}
	return bySource
}

func TestTsharkAgreesWithStatsOnALossyTransfer(t *testing.T) {
	needTshark(t)
	lan := testlan.Bridged(t, 2, testlan.Wire())
	lan.Lose(50)
	a, b := lan.Hosts[0], lan.Hosts[1]
	text, atA, atB := random(1<<20), captureName(t), captureName(t)
	l := process{host: b}.start(t, "-lv", "7000", "--path", "xdp", "--stats", "--pcap", atB)
	l.address()
	// Both ports belong to other protocols, as far as Wireshark knows.
	c := process{host: a, stdin: fileOf(t, text)}.start(t, b.IP4.String(), "7000", "-p", "53", "--path", "xdp", "--stats", "--pcap", atA)
	c.succeeds()
	l.succeeds().wrote(text)

	seenByA, seenByB := tallies(t, atA), tallies(t, atB)
	sent, arrived, answers := seenByA[a.IP4], seenByB[a.IP4], seenByB[b.IP4]
	t.Logf("sent %+v\narrived %+v\nanswers %+v", sent, arrived, answers)
	for p, got := range map[*process]tally{c: sent, l: answers} {
		s := p.stats()
		want := tally{
			packets: s.UDP.PacketsSent + s.XDP.PacketsSent, bytes: s.UDP.BytesSent + s.XDP.BytesSent, direct: s.XDP.PacketsSent,
			data: s.DataPackets, retransmissions: s.Retransmissions, holes: got.holes,
		}
		if got != want {
			t.Errorf("%v: tshark counts %+v, and --stats %+v", p.cmd.Args[1:], got, want)
		}
	}
	if s := l.stats(); arrived.packets < s.UDP.PacketsReceived+s.XDP.PacketsReceived || arrived.packets >= sent.packets {
		t.Errorf("the listener counts %+v and %+v", s.UDP, s.XDP)
	}
	if sent.direct == 0 || arrived.gaps == 0 || answers.holes == 0 || arrived.retransmissions == 0 || arrived.retransmissions > sent.retransmissions {
		t.Error("the captures do not show loss and repair over AF_XDP")
	}
}

// goldenFields is what the comments in docs/protocol.md say of its packets.
var goldenFields = map[string]string{
	"open":   "version=1 type=4 via_kernel=1 keyed=0 length=41 session=0xa1a2a3a4a5a6a7a8 kind=0 max_message=67108864 crc=0x2dd44a38 crc.status=1",
	"retry":  "type=6 cookie=c0c1c2c3c4c5c6c7c8c9cacbcccdcecf crc.status=1",
	"accept": "type=5 acceptor=0xb1b2b3b4b5b6b7b8 max_message=1048576 crc.status=1",
	"data":   "type=0 number=1 delay=65535 window=65536 position=0 payload=0d68656c6c6f08 payload_length=7 analysis.hole= crc.status=1",
	"ping": "via_kernel=0 flags.ack_now=1 flags.more=0 flags.stalled=0 flags.yield=0 count=2 marks=3 delay=40 largest=12 received=5000 " +
		"window=60536 messages=4 position=300 range.start=1000,4000 range.end=3000,5000 analysis.hole=* crc.status=1",
	"probe":        "type=1 question=0 test=1 serial=1 crc.status=1",
	"echo":         "type=2 question=0 test=1 serial=1 crc.status=1",
	"close":        "type=3 number=13 status=2 taken=3 reason=bye crc.status=1",
	"refuse":       "type=7 code=2 crc.status=1",
	"reset":        "type=8 session=0xb1b2b3b4b5b6b7b8 crc.status=1",
	"keyed-open":   "type=4 keyed=1 max_message=67108864 handshake=* mac=4f29e1d5e764b0598b3f28a12339454c crc.status=",
	"keyed-accept": "type=5 keyed=1 acceptor=0xb1b2b3b4b5b6b7b8 handshake=* mac=4771ffa4582f508ea239af7fa07ccc1c",
	"keyed-data":   "type=0 keyed=1 number=1 encrypted=* position= tag=6d9e88ef6675759b8e03ac70b57cf36d",
	"keyed-later":  "type=0 keyed=1 via_kernel=0 number=5 tag=dc1d2ccb25be805cfadeef86fd3380df",
}

func goldenPackets(t *testing.T) map[string][]byte {
	t.Helper()
	page, err := os.ReadFile("../../../docs/protocol.md")
	must(t, err)
	packets, padding := map[string][]byte{}, regexp.MustCompile(`#.*|\s`)
	for _, block := range regexp.MustCompile("(?s)```hex (\\S+)\n(c1 .*?)```").FindAllStringSubmatch(string(page), -1) {
		packets[block[1]], err = hex.DecodeString(padding.ReplaceAllString(block[2], ""))
		must(t, err)
	}
	if len(packets) != len(goldenFields) {
		t.Fatalf("the page has %d packets, and the test %d", len(packets), len(goldenFields))
	}
	return packets
}

func captureOf(t *testing.T, datagrams ...[]byte) *bytes.Buffer {
	t.Helper()
	var file bytes.Buffer
	w := pcap.NewWriter(&file)
	for _, data := range datagrams {
		w.Tap(srcp.Packet{From: netip.MustParseAddrPort("[fd00::1]:40000"), To: netip.MustParseAddrPort("[fd00::2]:7000"), Data: data})
	}
	must(t, w.Close())
	return &file
}

// dataPacket has ten bytes of payload.
func dataPacket(number, position wire.Low) []byte {
	b := (&wire.Data{Position: position}).Append(make([]byte, wire.HeaderSize))
	b = append(b, make([]byte, 10+wire.ChecksumSize)...)
	(&wire.Header{Type: wire.TypeData, Length: len(b), Session: 1, Number: number}).Put(b)
	wire.PutChecksum(b)
	return b
}

func TestTsharkShowsFieldsAndFindings(t *testing.T) {
	needTshark(t)
	var datagrams [][]byte
	var wants []string
	fields := map[string]bool{}
	add := func(datagram []byte, want string) {
		datagrams, wants = append(datagrams, datagram), append(wants, want)
		for pair := range strings.FieldsSeq(want) {
			name, _, _ := strings.Cut(pair, "=")
			fields["srcp."+name] = true
		}
	}
	golden := goldenPackets(t)
	add([]byte("\xc1 but some other protocol's datagram"), "type= malformed=")
	for _, name := range slices.Sorted(maps.Keys(golden)) {
		add(golden[name], goldenFields[name]+" malformed= truncated=")
	}
	add(slices.Concat(golden["data"], golden["keyed-data"], golden["close"]), "type=0,0,3 length=52,64,28 crc.status=1,1 malformed=")
	add(slices.Concat(golden["probe"], golden["close"][:25]), "type=1 malformed=*")
	add(bytes.Replace(golden["data"], []byte("hello"), []byte("jello"), 1), "crc.status=0 crc.bad=*")

	// Numbers and positions both wrap here.
	const last = 1<<32 - 1
	add(dataPacket(last, last-9), "analysis.gap= analysis.retransmission=")
	add(dataPacket(2, 20), "analysis.gap=* analysis.retransmission=")
	add(dataPacket(1, 10), "analysis.late=* analysis.retransmission=")
	add(dataPacket(3, 0), "analysis.retransmission=* analysis.late=")
	add(dataPacket(3, 0), "analysis.duplicate=* analysis.retransmission=")
	add(dataPacket(4, 30), "analysis.gap= analysis.retransmission= analysis.duplicate=")

	frames := dissect(t, captureOf(t, datagrams...), slices.Collect(maps.Keys(fields)))
	if len(frames) != len(wants) {
		t.Fatalf("%d frames, want %d", len(frames), len(wants))
	}
	for i, f := range frames {
		f.expect(t, fmt.Sprintf("%.20x", datagrams[i]), wants[i])
	}
}

// snapped returns a capture of each datagram cut off at every length, as by tcpdump -s.
func snapped(t *testing.T, datagrams [][]byte) io.Reader {
	t.Helper()
	r, err := pcapgo.NewReader(captureOf(t, datagrams...))
	must(t, err)
	var file bytes.Buffer
	w := pcapgo.NewWriter(&file)
	must(t, w.WriteFileHeader(r.Snaplen(), r.LinkType()))
	for _, datagram := range datagrams {
		whole, info, err := r.ReadPacketData()
		must(t, err)
		for info.CaptureLength = len(whole) - len(datagram) + 1; info.CaptureLength < len(whole); info.CaptureLength++ {
			must(t, w.WritePacket(info, whole[:info.CaptureLength]))
		}
	}
	return &file
}

func TestTsharkSurvivesDamage(t *testing.T) {
	needTshark(t)
	golden := goldenPackets(t)
	whole := append(slices.Collect(maps.Values(golden)), slices.Concat(golden["ping"], golden["data"]))
	fields := []string{"srcp.malformed", "srcp.truncated", "srcp.crc.bad", "srcp.keyed"}
	decodeAs := []string{"-d", "udp.port==7000,srcp"}

	cut := dissect(t, snapped(t, whole), fields, decodeAs...)
	for i, f := range cut {
		f.expect(t, fmt.Sprint("cut frame ", i+1), "truncated=* malformed= crc.bad=")
	}

	var damaged [][]byte
	for _, packet := range golden {
		for i := range packet {
			// The last claims to be as short as it is.
			flipped, shortened := bytes.Clone(packet), bytes.Clone(packet[:max(i, 4)])
			flipped[i] ^= 0x85
			shortened[3] = byte(len(shortened))
			damaged = append(damaged, flipped, packet[:max(i, 1)], shortened)
		}
	}
	frames := dissect(t, captureOf(t, damaged...), fields, decodeAs...)
	if len(frames) != len(damaged) || len(cut) != len(slices.Concat(whole...))-len(whole) {
		t.Fatalf("%d damaged frames and %d cut ones", len(frames), len(cut))
	}
	t.Logf("%d damaged frames and %d cut ones", len(frames), len(cut))
	for i, f := range frames {
		if f["srcp.malformed"] == "" && f["srcp.crc.bad"] == "" && !f.flag("srcp.keyed") {
			t.Errorf("%x passes for sound", damaged[i])
		}
	}
}
