package cat_test

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestInputThatACommandLeavesIsNotDelivered(t *testing.T) {
	t.Parallel()
	// The input fits the pipe, so no write fails.
	l, address := process{}.listen(t, "--exec", "read first; sleep 0.3; head -c 3000000 /dev/zero")
	client := process{stdin: strings.NewReader("first\nsecond\n")}.start(t, address)
	client.exits(1, patience).log.await(t, "did not read everything")
	client.wrote(string(make([]byte, 3_000_000)))
	l.exits(1, patience)
}

// A command that stores its input, such as tar, may close its output long before it fails.
func TestSuccessWaitsForTheCommandsStatus(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]string{
		"output ends first": "exec >/dev/null; sleep 1.5; cat; exit 3",
		"input ends first":  "cat; exec >/dev/null; sleep 1.5; exit 3",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, address := process{}.listen(t, "--exec", command)
			process{stdin: strings.NewReader("data")}.start(t, address).exits(1, patience).saidOnly("exit status 3")
			l.exits(1, patience)
		})
	}
}

func TestACommandsOutputNeedsAReceipt(t *testing.T) {
	t.Parallel()
	l, err := srcp.ListenStream("127.0.0.1:0", srcp.Config{})
	must(t, err)
	defer l.Close()
	client := process{}.start(t, "--exec", "echo hello", l.AddrPort().String())
	conn, err := l.AcceptConn(t.Context())
	must(t, err)
	must(t, errors.Join(conn.SetDeadline(time.Now().Add(patience)), conn.CloseWrite()))
	_, err = io.ReadAll(conn)
	must(t, err)
	client.staysFor(300 * time.Millisecond)
	must(t, conn.Abort("the disk is full"))
	client.exits(1, patience).saidOnly("the disk is full")
}

func TestAKilledForwarderResetsItsConnections(t *testing.T) {
	t.Parallel()
	_, between := process{}.listen(t, "--exec", "cat")
	near := process{}.start(t, "-v", "--from-tcp", "0", between)
	client := dialTCP(t, near.address())
	put(t, client, "x")
	_, err := client.Read(make([]byte, 1))
	must(t, err)
	near.signal(syscall.SIGKILL)
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v, want a reset", err)
	}
}

func TestASignalEndsMessagesThatNobodyReads(t *testing.T) {
	t.Parallel()
	output, stdout := pipe(t)
	l, address := process{stdout: stdout}.listen(t, "--messages")
	process{stdin: strings.NewReader(strings.Repeat("x", 2<<20))}.start(t, "--messages", "-q", "-1", address)
	must(t, output.SetReadDeadline(time.Now().Add(patience)))
	_, err := output.Read(make([]byte, 1))
	must(t, err)
	l.signal(syscall.SIGTERM)
	l.exits(1, patience).saidOnly("SIGTERM")
}
