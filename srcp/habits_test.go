package srcp_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/srcp"
)

// stream is what a *net.TCPConn and a *srcp.Conn have in common.
type stream interface {
	net.Conn
	CloseRead() error
	CloseWrite() error
	SetLinger(sec int) error
	SetNoDelay(noDelay bool) error
	SetKeepAlive(on bool) error
	SetKeepAlivePeriod(period time.Duration) error
	SetKeepAliveConfig(config net.KeepAliveConfig) error
}

type streamListener interface {
	net.Listener
	SetDeadline(t time.Time) error
}

// transport is "tcp" or "srcp", or "shm" for SRCP whose connect waits for shared memory.
type transport string

func (tr transport) tryListen(address string) (streamListener, error) {
	if tr != "tcp" {
		return srcp.ListenStream(address, srcp.Config{})
	}
	l, err := net.Listen("tcp", address)
	tcp, _ := l.(streamListener)
	return tcp, err
}

func (tr transport) tryDial(ctx context.Context, address string) (stream, error) {
	if tr != "tcp" {
		return srcp.Dial(ctx, address, srcp.Config{})
	}
	c, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	tcp, _ := c.(stream)
	return tcp, err
}

func (tr transport) listen(t *testing.T, address string) streamListener {
	t.Helper()
	l, err := tr.tryListen(address)
	must(t, err)
	must(t, l.SetDeadline(time.Now().Add(3*patience)))
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func ownedStream(t *testing.T, c net.Conn, err error) stream {
	t.Helper()
	must(t, err)
	s, _ := c.(stream)
	must(t, s.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _, _ = s.SetLinger(0), s.Close() })
	return s
}

func (tr transport) dial(t *testing.T, address string) stream {
	t.Helper()
	c, err := tr.tryDial(patient(t), address)
	return ownedStream(t, c, err)
}

func acceptStream(t *testing.T, l net.Listener) stream {
	t.Helper()
	c, err := l.Accept()
	return ownedStream(t, c, err)
}

func (tr transport) connect(t *testing.T, l net.Listener) (client, server stream) {
	t.Helper()
	client, server = tr.dial(t, l.Addr().String()), acceptStream(t, l)
	if tr == "shm" {
		awaitSharedStream(t, client, server)
	}
	return client, server
}

// awaitSharedStream talks until the stream's packets go by shared memory both ways. Without a
// server, the peer must be an echo.
func awaitSharedStream(t *testing.T, client, server net.Conn) {
	t.Helper()
	c, _ := client.(*srcp.Conn)
	eventually(t, "the stream shares memory", func() bool {
		for range 16 {
			if pass(t, client, cmp.Or(server, client), "ping"); server != nil {
				pass(t, server, client, "pong")
			}
		}
		return min(c.Stats().SHM.PacketsSent, c.Stats().SHM.PacketsReceived) > 16
	})
}

func (tr transport) pair(t *testing.T) (client, server stream) {
	t.Helper()
	return tr.connect(t, tr.listen(t, loopback))
}

func put(c net.Conn, text string) error {
	_, err := io.WriteString(c, text)
	return err
}

func readOne(c net.Conn) error {
	_, err := c.Read(make([]byte, 1))
	return err
}

// pass sends a text from one end of a stream to the other.
func pass(t *testing.T, from, to net.Conn, text string) {
	t.Helper()
	must(t, put(from, text))
	got := make([]byte, len(text))
	_, err := io.ReadFull(to, got)
	must(t, err)
	wantEqual(t, "what arrived", string(got), text)
}

func wantRest(t *testing.T, c net.Conn, want string) {
	t.Helper()
	got, err := io.ReadAll(c)
	if err != nil || string(got) != want {
		t.Fatalf("read %d bytes of %d, and then %v", len(got), len(want), err)
	}
}

// wantOp checks that err itself is a *net.OpError, and returns its addresses.
func wantOp(t *testing.T, err error, op string, cause error) (source, addr net.Addr) {
	t.Helper()
	failure, ok := err.(*net.OpError) //nolint:errorlint // Programs written for TCP do so.
	if !ok || failure.Op != op || !errors.Is(err, cause) {
		t.Fatalf("got %T %v, want a *net.OpError from %s: %v", err, err, op, cause)
	}
	if want, isErrno := errors.AsType[syscall.Errno](cause); isErrno {
		got, _ := errors.AsType[syscall.Errno](err)
		wantEqual(t, "the errno", got, want)
	}
	return failure.Source, failure.Addr
}

func wantStreamOp(t *testing.T, c net.Conn, err error, op string, cause error) {
	t.Helper()
	wantEqual(t, "the addresses", fmt.Sprint(wantOp(t, err, op, cause)), fmt.Sprint(c.LocalAddr(), c.RemoteAddr()))
}

func writeUntilError(c net.Conn) (err error) {
	for err == nil {
		_, err = c.Write(filler)
	}
	return err
}

// testTLS returns the two sides' settings.
func testTLS() (client, server *tls.Config) {
	s := httptest.NewUnstartedServer(nil)
	s.StartTLS()
	defer s.Close()
	roots, _ := s.Client().Transport.(*http.Transport)
	return &tls.Config{RootCAs: roots.TLSClientConfig.RootCAs, ServerName: "example.com"}, &tls.Config{Certificates: s.TLS.Certificates}
}

// writeCloseExit is a role, for "transport address size".
func writeCloseExit(arguments string) (string, error) {
	words := strings.Fields(arguments)
	size, _ := strconv.Atoi(words[2])
	c, err := transport(words[0]).tryDial(context.Background(), words[1])
	if err != nil {
		return "", err
	}
	_, err = c.Write(noise(size))
	// As tls.Conn does.
	if err = errors.Join(err, c.SetWriteDeadline(time.Now()), c.Close()); err == nil {
		os.Exit(0)
	}
	return "", err
}

// habit is a test that must pass over TCP as well as over SRCP.
type habit func(t *testing.T, tr transport)

func testHabits(t *testing.T, habits map[string]habit, more ...transport) {
	for name, test := range habits {
		for _, tr := range append([]transport{"tcp", "srcp"}, more...) {
			t.Run(name+"/"+string(tr), func(t *testing.T) { test(t, tr) })
		}
	}
}

func TestHabits(t *testing.T) {
	if mux.Pollable {
		testHabits(t, habits, "shm")
	} else {
		testHabits(t, habits)
	}
}

var habits = map[string]habit{
	"write, close and exit delivers": func(t *testing.T, tr transport) {
		l := tr.listen(t, loopback)
		for _, size := range []int{0, 5, 100_000, 6 << 20} {
			c := newChild("write-close-exit", fmt.Sprint(tr, " ", l.Addr(), " ", size))
			exited := begin(c.Run)
			server := acceptStream(t, l)
			time.Sleep(moment)
			wantRest(t, server, string(noise(size)))
			must(t, exited.result(t))
		}
	},
	"the end is a bare io.EOF, every time": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		must(t, client.Close())
		wantEqual(t, "the first error", readOne(server), io.EOF)
		wantEqual(t, "the second error", readOne(server), io.EOF)
		must(t, server.Close())
	},
	"half-close": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		must(t, errors.Join(put(client, "request"), client.CloseWrite()))
		wantStreamOp(t, client, put(client, "more"), "write", syscall.EPIPE)
		wantRest(t, server, "request")
		must(t, errors.Join(put(server, "reply"), server.Close()))
		wantRest(t, client, "reply")
	},
	"CloseRead": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		reading := blocked(t, func() error { return readOne(client) })
		must(t, client.CloseRead())
		wantEqual(t, "the blocked Read's error", reading.result(t), io.EOF)
		wantEqual(t, "the next Read's error", readOne(client), io.EOF)
		must(t, put(server, "unwanted"))
		pass(t, client, server, "still writing")
	},
	"writing after the peer has closed": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		must(t, server.Close())
		wantRest(t, client, "")
		wantStreamOp(t, client, writeUntilError(client), "write", syscall.EPIPE)
		must(t, client.Close())
	},
	"closing with bytes unread resets the writer": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		writing := blocked(t, func() error { return writeUntilError(client) })
		must(t, server.Close())
		wantError(t, writing.result(t), syscall.ECONNRESET)
		wantStreamOp(t, client, put(client, "more"), "write", syscall.EPIPE)
	},
	"both sides close with bytes unread": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		must(t, errors.Join(put(client, "unread"), put(server, "unread"), readOne(client), readOne(server)))
		time.Sleep(moment)
		closing := begin(client.Close)
		must(t, errors.Join(server.Close(), closing.result(t)))
	},
	"SetLinger(0) resets": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		pass(t, client, server, "hello")
		must(t, errors.Join(client.SetLinger(0), client.Close()))
		wantStreamOp(t, server, readOne(server), "read", syscall.ECONNRESET)
		wantStreamOp(t, server, put(server, "more"), "write", syscall.EPIPE)
		must(t, server.Close())
	},
	"SetLinger(1) bounds Close, and delivery goes on": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		data := noise(32 << 20)
		must(t, errors.Join(client.SetLinger(1), client.SetWriteDeadline(time.Now().Add(10*moment))))
		written, err := client.Write(data)
		wantStreamOp(t, client, err, "write", os.ErrDeadlineExceeded)
		_ = blocked(t, client.Close).result(t) // Only SRCP says that it gave up.
		wantRest(t, server, string(data[:written]))
	},
	"deadlines": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		must(t, client.SetDeadline(time.Now().Add(moment)))
		err := readOne(client)
		wantTimeout(t, err)
		wantStreamOp(t, client, err, "read", os.ErrDeadlineExceeded)
		wantStreamOp(t, client, put(client, "late"), "write", os.ErrDeadlineExceeded)
		must(t, client.SetDeadline(time.Time{}))
		pass(t, client, server, "in time")
	},
	"Close ends blocked calls": func(t *testing.T, tr transport) {
		client, server := tr.pair(t)
		reading := blocked(t, func() error { return readOne(client) })
		writing := blocked(t, func() error { return writeUntilError(client) })
		closing := begin(client.Close)
		wantStreamOp(t, client, reading.result(t), "read", net.ErrClosed)
		wantStreamOp(t, client, writing.result(t), "write", net.ErrClosed)
		_, err := io.Copy(io.Discard, server)
		must(t, errors.Join(err, closing.result(t)))
	},
	"use after Close": func(t *testing.T, tr transport) {
		c, _ := tr.pair(t)
		must(t, c.Close())
		wantStreamOp(t, c, readOne(c), "read", net.ErrClosed)
		wantStreamOp(t, c, put(c, "late"), "write", net.ErrClosed)
		for _, err := range []error{c.Close(), c.CloseRead(), c.CloseWrite()} {
			wantStreamOp(t, c, err, "close", net.ErrClosed)
		}
		for _, err := range []error{c.SetDeadline(time.Time{}), c.SetLinger(0), c.SetNoDelay(true), c.SetKeepAlive(true), c.SetKeepAlivePeriod(time.Second)} {
			wantOp(t, err, "set", net.ErrClosed)
		}
	},
	"TLS closes cleanly after its peer": func(t *testing.T, tr transport) {
		a, b := tr.pair(t)
		clientConfig, serverConfig := testTLS()
		client, server := tls.Client(a, clientConfig), tls.Server(b, serverConfig)
		greeting := begin(func() error { return put(server, "x") })
		must(t, errors.Join(readOne(client), greeting.result(t), client.Close()))
		wantRest(t, server, "")
		time.Sleep(moment)
		must(t, server.Close())
	},
	"a listener's deadline": func(t *testing.T, tr transport) {
		l := tr.listen(t, loopback)
		accepting := blocked(t, func() error { _, err := l.Accept(); return err })
		must(t, l.SetDeadline(time.Now()))
		err := accepting.result(t)
		wantTimeout(t, err)
		wantEqual(t, "the addresses", fmt.Sprint(wantOp(t, err, "accept", os.ErrDeadlineExceeded)), "<nil> "+l.Addr().String())
		must(t, l.SetDeadline(time.Time{}))
		tr.connect(t, l)
		must(t, l.Close())
		_, err = l.Accept()
		wantOp(t, err, "accept", net.ErrClosed)
		wantOp(t, l.Close(), "close", net.ErrClosed)
		wantError(t, l.SetDeadline(time.Time{}), net.ErrClosed)
	},
	"a closed listener resets what it has not accepted": func(t *testing.T, tr transport) {
		l := tr.listen(t, loopback)
		client := tr.dial(t, l.Addr().String())
		time.Sleep(moment)
		must(t, l.Close())
		wantStreamOp(t, client, readOne(client), "read", syscall.ECONNRESET)
	},
	"a second listener is refused": func(t *testing.T, tr transport) {
		address := tr.listen(t, loopback).Addr().String()
		_, err := tr.tryListen(address)
		wantEqual(t, "the addresses", fmt.Sprint(wantOp(t, err, "listen", syscall.EADDRINUSE)), "<nil> "+address)
	},
	"a cancelled dial": func(t *testing.T, tr transport) {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_, err := tr.tryDial(ctx, tr.listen(t, loopback).Addr().String())
		wantOp(t, err, "dial", context.Canceled)
	},
	"an HTTP client's time limit holds against a server that reads nothing": func(t *testing.T, tr transport) {
		l := tr.listen(t, loopback)
		client := http.Client{Timeout: 4 * moment, Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return tr.tryDial(ctx, address) },
		}}
		posting := begin(func() error {
			_, err := client.Post("http://"+l.Addr().String(), "", strings.NewReader(string(noise(1<<20)))) //nolint:noctx // It times out.
			return err
		})
		acceptStream(t, l)
		// Config.PeerTimeout is longer than a test's patience.
		wantError(t, posting.result(t), context.DeadlineExceeded)
	},
}
