package srcp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestCloseWaitsWhileThePeerKeepsReading(t *testing.T) {
	client, server := streamPair(t, impatient)
	overflow(t, client)
	closing := blocked(t, client.Close)
	// In all, the pauses outlast the PeerTimeout.
	for range 8 {
		time.Sleep(impatient.PeerTimeout / 6)
		_, err := io.CopyN(io.Discard, server, 64<<10)
		must(t, err)
	}
	_, err := io.Copy(io.Discard, server)
	must(t, errors.Join(err, closing.result(t)))
}

// overflow writes until the peer's endpoint and ours are both full, and returns what it wrote.
func overflow(t *testing.T, c *srcp.Conn) string {
	t.Helper()
	data := noise(16 << 20)
	must(t, c.SetWriteDeadline(time.Now().Add(10*moment)))
	written, err := c.Write(data)
	wantTimeout(t, err)
	return string(data[:written])
}

func TestCloseGivesUpOnAStuckReaderAndDrainsBehind(t *testing.T) {
	client, server := streamPair(t, impatient)
	text := overflow(t, client)
	err := client.Close()
	wantStreamOp(t, client, err, "close", syscall.ETIMEDOUT)
	wantText(t, err.Error(), "stopped reading")
	readToEnd(t, server, text)
	awaitDone(t, client)
	must(t, client.Err())
}

func TestOnlyACancellingCloseIsImpatient(t *testing.T) {
	// So little memory leaves the peer's window at its least.
	config := srcp.Config{PeerTimeout: time.Hour, MaxMemory: 1}
	client, server := streamPair(t, config)
	text := string(noise(100_000))
	write(t, client, text)
	closing := blocked(t, client.Close)

	cancelled, _ := streamPair(t, config)
	overflow(t, cancelled)
	wantError(t, begin(cancelled.Close).result(t), srcp.ErrPeerTimeout)

	readToEnd(t, server, text)
	must(t, closing.result(t))
}

func TestCloseReportsWhatIsLost(t *testing.T) {
	t.Run("while it waits", func(t *testing.T) {
		client, server := streamPair(t, srcp.Config{})
		overflow(t, client)
		closing := blocked(t, client.Close)
		must(t, server.Abort("no"))
		wantError(t, closing.result(t), srcp.ErrAborted)
	})
	t.Run("before, if no call has", func(t *testing.T) {
		client, server := streamPair(t, srcp.Config{})
		overflow(t, client)
		must(t, server.Abort("no"))
		awaitDone(t, client)
		wantError(t, client.Close(), srcp.ErrAborted)
	})
	t.Run("to a dead host", func(t *testing.T) {
		r := newRelay(t, listenStreamAt(t, loopback, impatient).AddrPort())
		client := dial(t, r.addr.String(), impatient)
		r.set(dropAll)
		write(t, client, "lost")
		wantPeerError(t, client.Close(), srcp.ErrPeerTimeout, r.addr, 1)
	})
}

func TestTwoFullStreamsCloseAtOnce(t *testing.T) {
	client, server := streamPair(t, srcp.Config{})
	overflow(t, client)
	overflow(t, server)
	for _, closing := range []call{begin(client.Close), begin(server.Close)} {
		if err := closing.result(t); err != nil {
			wantError(t, err, srcp.ErrPeerClosed)
		}
	}
}

func TestCloseReadNeverHoldsUpThePeer(t *testing.T) {
	client, server := streamPair(t, srcp.Config{})
	must(t, server.CloseRead())
	write(t, client, string(noise(16<<20)))
	must(t, errors.Join(client.Flush(patient(t)), server.Close()))
	wantError(t, client.AwaitReceipt(patient(t)), srcp.ErrPeerClosed)
}

// stuckStream has written more than its peer takes, and would linger for an hour.
func stuckStream(t *testing.T) (client, server *srcp.Conn, text string) {
	client, server = streamPair(t, srcp.Config{PeerTimeout: time.Hour, MaxMemory: 1})
	text = string(noise(100_000))
	write(t, client, text)
	return client, server, text
}

func TestAbortEndsALingeringClose(t *testing.T) {
	client, _, _ := stuckStream(t)
	closing := blocked(t, client.Close)
	must(t, client.Abort("enough"))
	wantError(t, closing.result(t), srcp.ErrAborted)
}

func TestCloseIsBriefAfterAWaitThatWasGivenUp(t *testing.T) {
	t.Parallel()
	client, _, _ := stuckStream(t)
	wantError(t, client.AwaitReceipt(within(t, moment)), context.DeadlineExceeded)
	wantError(t, begin(client.Close).result(t), srcp.ErrPeerTimeout)
}

func TestCloseBesideAReaderOutlastsAPause(t *testing.T) {
	t.Parallel()
	client, server, text := stuckStream(t)
	reading := blocked(t, func() error { _, err := client.Read(make([]byte, 1)); return err })
	closing := blocked(t, client.Close)
	wantError(t, reading.result(t), net.ErrClosed)
	time.Sleep(3 * time.Second)
	readToEnd(t, server, text)
	must(t, closing.result(t))
}
