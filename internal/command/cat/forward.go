package cat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srcp/srcp/srcp"
)

// acceptPause is the wait after a failure to accept, which is mostly for want of descriptors.
const acceptPause = 100 * time.Millisecond

// tcpEnd is a localEnd.
type tcpEnd struct {
	*net.TCPConn
	// ended is set by CloseWrite, and read by the other direction's goroutine.
	ended atomic.Bool
}

// newTCPEnd makes a reset the connection's end until close, so that a killed forwarder leaves no cut stream that looks whole.
func newTCPEnd(conn net.Conn) *tcpEnd {
	tcp, _ := conn.(*net.TCPConn)
	_ = tcp.SetLinger(0) // It fails only if the connection has failed.
	return &tcpEnd{TCPConn: tcp}
}

// Read tells a reset from the end. The kernel reports one only once, so if a Write has
// reported it, a Read gets what looks like the end. But the socket is then no longer connected.
func (t *tcpEnd) Read(b []byte) (int, error) {
	n, err := t.TCPConn.Read(b)
	if errors.Is(err, io.EOF) && runtime.GOOS == "linux" && t.CloseRead() != nil && !t.ended.Load() {
		err = &net.OpError{Op: "read", Net: "tcp", Source: t.LocalAddr(), Addr: t.RemoteAddr(), Err: syscall.ECONNRESET}
	}
	return n, err
}

func (t *tcpEnd) CloseWrite() error {
	t.ended.Store(true)
	return t.TCPConn.CloseWrite()
}

func (t *tcpEnd) close(context.Context) { _, _ = t.SetLinger(-1), t.Close() }

func (t *tcpEnd) reset() { _ = t.Close() }

// forwardToTCP is --to-tcp, for one stream.
func (c *command) forwardToTCP(ctx context.Context, conn *srcp.Conn) error {
	dialler := net.Dialer{Timeout: cmp.Or(c.idleLimit, srcp.DefaultPeerTimeout)}
	server, err := dialler.DialContext(ctx, c.tcpNetwork(), c.toTCP)
	if err != nil {
		_ = conn.Abort("the forwarder cannot reach its server: " + err.Error())
		return err
	}
	return bridge(ctx, conn, newTCPEnd(server))
}

func (c *command) tcpNetwork() string {
	if version := c.config.IPVersion; version != 0 {
		return fmt.Sprint("tcp", version)
	}
	return "tcp"
}

// forwardFromTCP is --from-tcp.
func (c *command) forwardFromTCP(ctx context.Context) error {
	// A key would keep nobody away from this side.
	c.fromTCP.host = cmp.Or(c.fromTCP.host, c.loopback())
	listener, err := new(net.ListenConfig).Listen(ctx, c.tcpNetwork(), c.fromTCP.address(c.fromTCP.ports[0]))
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	c.note(fmt.Sprintf("listening on %v", listener.Addr()))
	for {
		client, err := listener.Accept()
		switch {
		case err == nil:
			running.Go(func() { c.reportOne(ctx, client.RemoteAddr(), c.forwardToPeer(ctx, newTCPEnd(client))) })
		case ctx.Err() != nil:
			return nil
		default:
			c.console.say(explain(err))
			time.Sleep(acceptPause)
		}
	}
}

func (c *command) forwardToPeer(ctx context.Context, client *tcpEnd) error {
	c.note(fmt.Sprintf("connection from %v", client.RemoteAddr()))
	conn, err := c.dial(ctx)
	if err != nil {
		client.reset()
		return err
	}
	defer awaitFarewell(ctx, conn, abortTime)
	return bridge(ctx, conn, client)
}
