package srcp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/srcp/srcp/srcp"
)

// testConn runs the standard checks of a net.Conn on streams from l.
func testConn(t *testing.T, l *srcp.Listener, dial func() (*srcp.Conn, error)) {
	nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
		if c1, err = dial(); err == nil {
			c2, err = l.Accept()
		}
		return c1, c2, func() { _, _ = c1.Close(), c2.Close() }, err
	})
}

func TestConnOverUDP(t *testing.T) {
	config := srcp.Config{Path: srcp.PathUDP}
	l := listenStreamAt(t, loopback, config)
	testConn(t, l, func() (*srcp.Conn, error) { return srcp.Dial(patient(t), l.Addr().String(), config) })
}

func readToEnd(t *testing.T, c *srcp.Conn, want string) {
	t.Helper()
	got, err := io.ReadAll(c)
	must(t, err)
	if string(got) != want {
		t.Fatalf("read %d bytes, %.20q; want %d, %.20q", len(got), got, len(want), want)
	}
}

func awaitDone(t *testing.T, c *srcp.Conn) {
	t.Helper()
	must(t, begin(func() error { <-c.Done(); return nil }).result(t))
}

func TestCloseWrite(t *testing.T) {
	client, server := streamPair(t, srcp.Config{})
	write(t, client, "request")
	must(t, errors.Join(client.CloseWrite(), client.CloseWrite()))
	_, err := client.Write([]byte("more"))
	wantText(t, fmt.Sprint(err), "closed for writing")
	readToEnd(t, server, "request")
	write(t, server, "reply")
	must(t, server.Close())
	readToEnd(t, client, "reply")
	awaitDone(t, client)
	must(t, client.Err())
	wantEqual(t, "the messages sent", client.Stats().MessagesSent, 1)
}

func TestReceipts(t *testing.T) {
	for name, c := range map[string]struct {
		finish func(*srcp.Conn) error
		want   error
	}{
		"SendReceipt": {(*srcp.Conn).SendReceipt, nil},
		"Close":       {(*srcp.Conn).Close, nil},
		"Abort":       {func(c *srcp.Conn) error { return c.Abort("the disk is full") }, srcp.ErrAborted},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := streamPair(t, srcp.Config{})
			write(t, client, "data")
			must(t, errors.Join(client.CloseWrite(), client.Flush(patient(t))))
			wantText(t, fmt.Sprint(server.SendReceipt()), "read to its end")
			readToEnd(t, server, "data")
			wantError(t, client.AwaitReceipt(within(t, moment)), context.DeadlineExceeded)
			waiting := blocked(t, func() error { return client.AwaitReceipt(context.Background()) })
			must(t, c.finish(server))
			wantError(t, waiting.result(t), c.want)
		})
	}
}

func TestConnCallsAfterClose(t *testing.T) {
	c, _ := streamPair(t, srcp.Config{})
	waiting := blocked(t, func() error { return c.AwaitReceipt(context.Background()) })
	must(t, c.Close())
	_, readError := c.Read(make([]byte, 1))
	_, writeError := c.Write(nil)
	for _, err := range []error{
		waiting.result(t), readError, writeError, c.Close(), c.Abort(""), c.CloseWrite(), c.Flush(patient(t)), c.SendReceipt(),
	} {
		wantError(t, err, net.ErrClosed)
	}
}

func TestClosingWithBytesUnreadFailsTheWriter(t *testing.T) {
	client, server := streamPair(t, srcp.Config{})
	write(t, client, "unread")
	must(t, errors.Join(client.Flush(patient(t)), server.Close()))
	awaitDone(t, client)
	_, writeError := client.Write([]byte("more"))
	for _, err := range []error{writeError, client.Err(), client.CloseWrite(), client.Flush(patient(t)), client.AwaitReceipt(patient(t))} {
		wantPeerError(t, err, srcp.ErrPeerClosed, client.Stats().Peers[0].Peer, 1)
	}
}

func TestACutStreamNeverEnds(t *testing.T) {
	wantCut := func(t *testing.T, c *srcp.Conn, cause error) {
		got, err := io.ReadAll(c)
		wantEqual(t, "what arrived", string(got), "partial")
		wantError(t, err, cause)
		_, err = c.Read(make([]byte, 1))
		wantError(t, err, cause)
		wantError(t, c.Err(), cause)
		awaitDone(t, c)
	}
	t.Run("aborted", func(t *testing.T) {
		client, server := streamPair(t, srcp.Config{})
		write(t, client, "partial")
		must(t, errors.Join(client.Flush(patient(t)), client.Abort("interrupted")))
		wantCut(t, server, srcp.ErrAborted)
	})
	t.Run("killed", func(t *testing.T) {
		l := listenStreamAt(t, loopback, impatient)
		newChild("dial", l.Addr().String()).start(t).kill()
		wantCut(t, accept(t, l), errKilled)
	})
	t.Run("partitioned", func(t *testing.T) {
		l := listenStreamAt(t, loopback, impatient)
		r := newRelay(t, l.AddrPort())
		client := dial(t, r.addr.String(), impatient)
		write(t, client, "partial")
		must(t, client.Flush(patient(t)))
		r.set(dropAll)
		_ = client.Close() // It gives up, unless other tests have left it no time to wait.
		wantCut(t, accept(t, l), srcp.ErrPeerTimeout)
	})
}

func TestConcurrentWritesStayWhole(t *testing.T) {
	const writers, size = 4, 3 << 20
	client, server := streamPair(t, srcp.Config{Key: srcp.NewKey()})
	var calls []call
	for i := range writers {
		calls = append(calls, begin(func() error {
			_, err := client.Write(bytes.Repeat([]byte{byte(i)}, size))
			return err
		}))
	}
	buf := make([]byte, size)
	for range writers {
		_, err := io.ReadFull(server, buf)
		must(t, err)
		wantEqual(t, "the bytes of one Write", bytes.Count(buf, buf[:1]), size)
	}
	for _, c := range calls {
		must(t, c.result(t))
	}
}
