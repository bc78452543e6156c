package cat_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
)

// freePort returns a port of loopback on which nothing listens.
func freePort(t *testing.T) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer conn.Close()
	return strconv.Itoa(conn.LocalAddr().(*net.UDPAddr).Port)
}

func TestHelpAndVersion(t *testing.T) {
	process{}.start(t, "--help").succeeds().out.await(t, `(?s)Usage:.*Examples:`)
	process{}.start(t, "--version").succeeds().out.await(t, `^srcpcat \S+\n$`)
	process{stdout: open(t, "/dev/full", os.O_WRONLY)}.start(t, "--new-key").fails("no space left")
}

func TestWrongCalls(t *testing.T) {
	for call, cause := range map[string]string{
		"": "HOST PORT", "localhost": "HOST PORT", "-l": "port is missing", "-u": "unknown",
		"-k localhost 1": "-k needs -l", "-zl 1": "cannot be combined", "-46 localhost 1": "cannot be combined",
		"localhost 65536": "65535", "localhost 0": "port 0", "localhost 1-2": "only -z", "localhost 1 2": "only -z",
		"localhost no-such": "known service", "-n localhost 1": "-n forbids", "-n ::1 domain": "-n forbids",
		"-4 ::1 1": "not an IPv4", "-6 127.0.0.1 1": "not an IPv6", "-lp 1 2": "given twice",
		"-w soon localhost 1": "seconds", "-w -1 localhost 1": "negative", "--timeout 0 localhost 1": "more than zero",
		"--to-tcp a:1 b 1": "needs -l", "-l --to-tcp 80 1": "HOST:PORT", "-l --exec= 1": "needs a command", "--from-tcp a:b:c b 1": "--from-tcp: port",
		"-l --exec cat --messages 1": "cannot be combined", "-l --from-tcp 1 1": "cannot be combined",
		"--path fast localhost 1": "unknown path", "--key-file= localhost 1": "name of a file",
		"--new-key key": "redirect", "--\x1b[2J": "-- [2J",
	} {
		p := process{}.start(t, strings.Fields(call)...).exits(2, patience)
		p.saidOnly(cause)
		p.saidOnly("--help")
		p.wrote("")
	}
}

func TestAddressForms(t *testing.T) {
	for listen, connect := range map[string]string{
		"-lv 127.0.0.1 PORT":          "localhost PORT",
		"-lvp PORT -s 127.0.0.1":      "localhost:PORT -4N",
		"-lvp PORT localhost":         "-nw5 127.0.0.1 PORT",
		"[::1]:PORT -l -v":            "[::1]:PORT",
		"-6lv -s ::1 PORT --iface lo": "-6 ::1 PORT",
	} {
		port := strings.NewReplacer("PORT", freePort(t))
		l := process{}.start(t, strings.Fields(port.Replace(listen))...)
		l.address()
		c := process{stdin: strings.NewReader("hello")}.start(t, strings.Fields(port.Replace(connect))...).succeeds()
		l.succeeds().wrote("hello")
		if said := c.log.String(); said != "" {
			t.Errorf("without -v it said %q", said)
		}
	}
}

func TestSourceAddress(t *testing.T) {
	l, address := process{}.listen(t)
	port := freePort(t)
	process{}.start(t, "-s", "127.0.0.2", "-p", port, address).succeeds()
	l.log.await(t, "connection from 127.0.0.2:"+port)
}

func TestScanLeavesTheListener(t *testing.T) {
	l, address := process{}.listen(t)
	host, port, _ := net.SplitHostPort(address)
	closed := freePort(t)
	process{}.start(t, "-zvw5", host, port).succeeds().saidOnly("succeeded")
	process{}.start(t, "-z", host, closed).fails("refused")
	process{}.start(t, "-z", host, closed, closed).fails("none of the 2 ports")
	process{}.start(t, "-zv", host, closed, port).succeeds().log.await(t, "refused.*\n.*"+port+" succeeded")
	process{stdin: strings.NewReader("real")}.start(t, address).succeeds()
	l.succeeds().wrote("real")
}

func TestKeys(t *testing.T) {
	newKey := func() string { return fileOf(t, process{}.start(t, "--new-key").succeeds().out.String()).Name() }
	key := newKey()
	l, address := process{}.listen(t, "--key-file", key)
	process{}.start(t, address).fails("needs a key")
	process{}.start(t, address, "--key-file", newKey()).fails("different key")
	process{}.start(t, address, "--key-file", key+"-missing").fails("no such file")
	process{}.start(t, address, "--key-file", fileOf(t, "secret").Name()).fails("--new-key")
	process{stdin: strings.NewReader("private"), env: []string{"SRCP_KEY_FILE=" + key}}.start(t, address).succeeds()
	l.succeeds().wrote("private")
	l.log.await(t, "refused a peer: 127.0.0.1:\\d+: the peer has no key")
}

func TestCertificates(t *testing.T) {
	authority := testpki.NewAuthority("test")
	server, client := authority.Files(t, "server"), authority.Files(t, "client")
	chain, key := testpki.PEM(authority.Issue(testpki.Later, "piped"))
	both := [][]byte{chain, key}
	l, address := process{}.listen(t, server.Flags()...)
	process{}.start(t, address).fails("needs TLS")
	process{}.start(t, append(client.Flags(), address)...).fails("with --server-name")
	process{}.start(t, address, "--ca-file", client.CA, "--server-name", "server").fails("requires a certificate")
	process{}.start(t, address, "--ca-file", client.Key).fails("holds no certificate")
	process{}.start(t, address, "--server-name", "server").fails("needs certificates")
	process{}.start(t, "-l", "0", "--ca-file", server.CA).fails("needs a certificate of its own")
	process{stdin: bytes.NewReader(bytes.Join(both, nil))}.start(t, "-z", address, "--cert-file", "/dev/stdin", "--ca-file", client.CA, "--server-name", "server").succeeds()
	process{stdin: strings.NewReader("private"), env: client.Environment()}.start(t, address, "--server-name", "server").succeeds()
	l.succeeds().wrote("private")
}

func TestPathFlagOverridesTheEnvironment(t *testing.T) {
	_, address := process{}.listen(t)
	env := []string{"SRCP_PATH=nonsense"}
	process{env: env}.start(t, address).fails("SRCP_PATH")
	process{env: env}.start(t, address, "-v", "--path", "udp").succeeds().log.await(t, `path udp: \w+`)
}

// stats parses the last line that an ended process said.
func (p *process) stats() (stats srcp.Stats) {
	p.t.Helper()
	must(p.t, json.Unmarshal([]byte(p.log.await(p.t, `(?m)^(\{.*\})\n\z`)), &stats))
	return stats
}

func TestStats(t *testing.T) {
	const size = 100_000
	_, address := process{}.listen(t)
	stats := process{stdin: fileOf(t, random(size))}.start(t, address, "--stats", "--path", "udp").succeeds().stats()
	if stats.Path != srcp.PathUDP || stats.UDP.BytesSent < size {
		t.Errorf("after a success: %+v", stats)
	}
	_, address = process{stdout: open(t, "/dev/full", os.O_WRONLY)}.listen(t)
	stats = process{stdin: endless(t)}.start(t, address, "--stats", "--path", "udp").exits(1, patience).stats()
	if stats.UDP.BytesSent == 0 {
		t.Errorf("after a failure: %+v", stats)
	}
	process{}.start(t, fmt.Sprint("127.0.0.1:", freePort(t)), "--stats").exits(1, patience).stats()
}
