package cat_test

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/srcp"
)

func TestBothDirectionsAtOnce(t *testing.T) {
	up, down := random(20<<20), random(20<<20)
	l, address := process{stdin: fileOf(t, down)}.listen(t)
	process{stdin: strings.NewReader(up)}.start(t, address).succeeds().wrote(down)
	l.succeeds().wrote(up)
}

func socketPair(t *testing.T) (a, b *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	must(t, err)
	a, b = os.NewFile(uintptr(fds[0]), "a"), os.NewFile(uintptr(fds[1]), "b")
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b
}

func TestSharedSocketOutlivesUs(t *testing.T) {
	l, address := process{stdin: strings.NewReader("data")}.listen(t)
	ours, theirs := socketPair(t)
	process{stdout: theirs}.start(t, address).succeeds()
	l.succeeds()
	put(t, theirs, " and more")
	must(t, theirs.Close())
	if got, err := io.ReadAll(ours); err != nil || string(got) != "data and more" {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestQuitThatCutsDataFails(t *testing.T) {
	l, address := process{stdin: endless(t)}.listen(t)
	output, stdout := pipe(t)
	c := process{stdout: stdout}.start(t, "-q0.2", address)
	c.staysFor(time.Second)
	go func() { _, _ = io.Copy(io.Discard, output) }()
	c.fails("-q expired")
	l.fails("-q expired")
}

func TestPeersEndClosesStdout(t *testing.T) {
	for name, connect := range map[string]func(*testing.T) (r, w *os.File){"pipe": pipe, "socket": socketPair, "one socket": socketPair} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stdin, reply := pipe(t)
			request, stdout := connect(t)
			if name == "one socket" {
				stdin, reply = stdout, request
			}
			l, address := process{stdin: stdin, stdout: stdout}.listen(t, "-q", "-1")
			must(t, stdout.Close())
			c := process{stdin: strings.NewReader("request")}.start(t, address)
			must(t, request.SetReadDeadline(time.Now().Add(patience)))
			if got, err := io.ReadAll(request); err != nil || string(got) != "request" {
				t.Fatalf("read %q, %v", got, err)
			}
			l.staysFor(1500 * time.Millisecond)
			put(t, reply, "reply")
			must(t, reply.Close())
			c.succeeds().wrote("reply")
			l.succeeds()
		})
	}
}

func TestListenerGivesUpOnSilentInput(t *testing.T) {
	t.Parallel()
	l, address := process{stdin: silent(t)}.listen(t)
	c := process{stdin: strings.NewReader("data")}.start(t, address)
	c.staysFor(900 * time.Millisecond)
	c.exits(0, notice)
	l.succeeds().wrote("data")
}

func TestListenerWaitsForInputThatMatters(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ request, early string }{{"", ""}, {"request", "early "}} {
		stdin, reply := pipe(t)
		put(t, reply, c.early)
		l, address := process{stdin: stdin}.listen(t)
		client := process{stdin: strings.NewReader(c.request)}.start(t, address)
		l.staysFor(1500 * time.Millisecond)
		put(t, reply, "late")
		must(t, reply.Close())
		client.succeeds().wrote(c.early + "late")
		l.succeeds()
	}
}

func TestNoStdinLeavesItUnread(t *testing.T) {
	stdin := fileOf(t, "private")
	l, address := process{stdin: strings.NewReader("data")}.listen(t)
	process{stdin: stdin}.start(t, "-d", address).succeeds().wrote("data")
	l.succeeds().wrote("")
	if left, _ := io.ReadAll(stdin); string(left) != "private" {
		t.Errorf("%q is left", left)
	}
}

func TestSuccessWaitsUntilAllIsWrittenOut(t *testing.T) {
	t.Parallel()
	// More than a pipe holds, and little enough to be acknowledged at once.
	data := random(100_000)
	for _, flag := range []string{"-N", "-q0"} {
		output, stdout := pipe(t)
		listener := process{stdout: stdout}
		if flag == "-q0" {
			listener.stdin = silent(t)
		}
		_, address := listener.listen(t, "-q", "-1")
		must(t, stdout.Close())
		c := process{stdin: strings.NewReader(data)}.start(t, flag, address)
		c.staysFor(time.Second)
		if got, _ := io.ReadAll(output); string(got) != data {
			t.Errorf("%s: got %d bytes", flag, len(got))
		}
		c.succeeds()
	}
}

func TestTalksToAGoProgram(t *testing.T) {
	listener, err := srcp.ListenStream("127.0.0.1:0", srcp.Config{Path: srcp.PathUDP})
	must(t, err)
	defer listener.Close()
	data := random(1 << 20)
	c := process{stdin: strings.NewReader(data)}.start(t, listener.Addr().String())
	conn, err := listener.Accept()
	must(t, err)
	_, err = io.Copy(conn, conn)
	must(t, err)
	must(t, conn.Close())
	c.succeeds().wrote(data)

	c = process{stdin: endless(t)}.start(t, listener.Addr().String())
	conn, err = listener.Accept()
	must(t, err)
	must(t, conn.Close())
	c.fails("without reading everything")
}
