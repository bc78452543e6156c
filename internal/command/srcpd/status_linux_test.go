package srcpd

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/daemon/ipc"
)

// awkwardText has a terminal's escape in both its forms, a new row and column, a
// change of writing direction, and invalid UTF-8.
const awkwardText = "a\x1b[2J\u009b\x7f\n\t\u202e\U000e0001\xffz"

func awkwardStatus() ipc.Status {
	who := ipc.Process{User: awkwardText}
	return ipc.Status{
		Version: awkwardText, Socket: awkwardText,
		Interfaces: []ipc.InterfaceStatus{{Name: "e\xfe", Trouble: awkwardText}, {Name: "e\xff"}},
		Clients:    []ipc.ClientStatus{{Process: who, Counters: ipc.Counters{Drops: ipc.Drops{RingFull: 12, NotOwner: 1}}}},
		Refusals:   []ipc.Refusal{{Process: who, Reason: awkwardText}},
	}
}

func TestStatusShowsClientsAndRefusals(t *testing.T) {
	a, b := newPair(t)
	d := a.serve("--iface", "absent0,eth0", "--mode", "666", "--clients-per-user", "1")
	client := a.as(nobody).stream(b)
	refused := a.as(nobody).start("srcpcat", "--path", "daemon", "-l", "0").exits(cli.ExitFailure)

	var s ipc.Status
	eventually(t, "a published round trip", func() bool {
		s = a.status()
		return len(s.Clients) == 1 && s.Clients[0].RoundTrip > 0
	})
	if c := s.Clients[0]; s.PID != d.Process.Pid || len(s.Interfaces) != 2 || s.Refused != 1 ||
		c.PID != client.Process.Pid || c.UID != nobody || c.AddedPorts != 1 || c.BytesSent < payloadSize/2 {
		t.Errorf("the status is %+v", s)
	}
	table := newNode(t, nil).srcpd(cli.ExitSuccess, "status", "--socket", a.socket).logged(`\A\z`).printed(
		`^srcpd \S+, pid `+d.pid()+`, up \d+s, at `+a.socket+`$`,
		`^1 client now; in all, .*iB sent, .* 1 refused$`,
		`^eth0 +generic +no +1 +\d+ +\d+ +serving$`,
		`^absent0( +-){5} +waiting: .*no such interface`,
		fmt.Sprintf(`^1 +%s +nobody +1 port +\S+ [KM]iB +\S+ \S*B +\d.* \d+ +[\d.]+[µm]?s$`, client.pid()),
		`^\d+s ago +`+refused.pid()+` +nobody +.*--clients-per-user$`)
	if strings.Contains(table.out.String(), "WORKER") {
		t.Errorf("an unpinned worker is shown:\n%s", &table.out)
	}
}

func TestStatusCountsAddedPorts(t *testing.T) {
	status := ipc.Status{RefusedPorts: 3, Clients: []ipc.ClientStatus{
		{ID: 1, Address: netip.IPv4Unspecified(), AddedPorts: 12},
		{ID: 2, Address: netip.IPv6Unspecified(), Port: 7000, AddedPorts: 1},
	}}
	matches(t, formatStatus(&status, time.Time{}), `^ports refused: 3;`, `^1 +- +12 ports +0 B`, `^2 +- +\[::\]:7000 \+ 1 port +0 B`)
}

func TestStatusGivesUpOnFrozenDaemon(t *testing.T) {
	a, _ := newPair(t)
	d := a.serve().signal(unix.SIGSTOP)
	eventually(t, "the freeze", func() bool { return strings.Contains(readFile(t, "/proc/"+d.pid()+"/status"), "(stopped)") })
	a.srcpd(cli.ExitFailure, "status").printed(`\A\z`).logged("stopped or overloaded")
	d.signal(unix.SIGCONT)
	a.srcpd(cli.ExitSuccess, "status")
}

func TestStatusWithoutDaemon(t *testing.T) {
	n := newNode(t, nil)
	n.srcpd(cli.ExitFailure, "status", "--json").printed(`\A\z`).logged("not running at " + n.socket)
}

func TestStatusKeepsTextAsText(t *testing.T) {
	status := awkwardStatus()
	table := formatStatus(&status, time.Time{})
	matches(t, table, `^0 +- +"a\\x1b.*z" .* 12 ring_full \+ 1 not_owner +0 +-$`)

	encoded, err := json.MarshalIndent(status, "", " ")
	must(t, err)
	encoded = printableJSON(encoded)
	var decoded ipc.Status
	if err := json.Unmarshal(encoded, &decoded); err != nil || decoded.Socket != strings.ToValidUTF8(awkwardText, "\ufffd") {
		t.Errorf("the JSON gives back %q (%v)", decoded.Socket, err)
	}
	for _, text := range []string{table, string(encoded)} {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("not plain text: %q", text)
		}
	}
}
