package srcp_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestAcceptedStreamsOutliveTheListener(t *testing.T) {
	l := listenStreamAt(t, loopback, srcp.Config{})
	address := l.Addr().String()
	client := dial(t, address, srcp.Config{})
	server := accept(t, l)
	unaccepted := dial(t, address, srcp.Config{})
	write(t, unaccepted, "hello")
	must(t, unaccepted.Flush(patient(t)))
	wantEqual(t, "the listener's peers", len(l.Stats().Peers), 2)
	must(t, l.Close())
	wantError(t, l.Close(), net.ErrClosed)

	_, err := unaccepted.Read(make([]byte, 1))
	wantError(t, err, srcp.ErrAborted)
	wantError(t, srcp.Probe(patient(t), address, srcp.Config{}), srcp.ErrRefused)
	write(t, server, "still here")
	must(t, server.Close())
	readToEnd(t, client, "still here")
	eventually(t, "the port is free", func() bool {
		successor, err := srcp.ListenStream(address, srcp.Config{})
		return err == nil && successor.Close() == nil
	})
}

func TestWhatEndsAccept(t *testing.T) {
	l := listenStreamAt(t, loopback, srcp.Config{})
	_, err := l.AcceptConn(within(t, moment))
	wantError(t, err, context.DeadlineExceeded)
	waiting := blocked(t, func() error {
		c, err := l.Accept()
		if c != nil {
			return errors.New("Accept returned a stream")
		}
		return err
	})
	must(t, l.Close())
	wantError(t, waiting.result(t), net.ErrClosed)
}

func TestProbeIsNotAccepted(t *testing.T) {
	l := listenStreamAt(t, loopback, srcp.Config{})
	must(t, srcp.Probe(patient(t), l.Addr().String(), srcp.Config{}))
	_, err := l.AcceptConn(within(t, moment))
	wantError(t, err, context.DeadlineExceeded)
	wantError(t, srcp.Probe(patient(t), l.Addr().String(), srcp.Config{Key: srcp.NewKey()}), srcp.ErrKey)
	wantError(t, srcp.Probe(patient(t), vacantPort(t).String(), impatient), errGone)
}

func TestDialOverIPv6(t *testing.T) {
	l := listenStreamAt(t, "[::1]:0", srcp.Config{})
	client := dial(t, l.Addr().String(), srcp.Config{IPVersion: 6, LocalAddr: "[::1]:"})
	wantEqual(t, "the client's address", accept(t, l).RemoteAddr().String(), client.LocalAddr().String())
	_, err := srcp.Dial(patient(t), l.Addr().String(), srcp.Config{IPVersion: 4})
	wantText(t, fmt.Sprint(err), "other IP version")
}

func TestDialByName(t *testing.T) {
	l := listenStreamAt(t, loopback, srcp.Config{})
	for _, host := range []string{"localhost", ""} {
		local := vacantPort(t).String()
		client := dial(t, fmt.Sprintf("%s:%d", host, l.AddrPort().Port()), srcp.Config{LocalAddr: local})
		server := accept(t, l)
		wantEqual(t, "the client's addresses", fmt.Sprint(client.LocalAddr(), client.RemoteAddr()), local+" "+l.Addr().String())
		wantEqual(t, "the server's addresses", fmt.Sprint(server.RemoteAddr(), server.LocalAddr()), local+" "+l.Addr().String())
	}
}

func TestDialFailures(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1": "missing port", "127.0.0.1:99999": "invalid port", "127.0.0.1:0": "needs an IP address and a port",
	} {
		_, err := srcp.Dial(patient(t), address, srcp.Config{})
		wantText(t, fmt.Sprint(err), want)
	}
	_, err := srcp.Dial(within(t, moment), silentPort(t).String(), srcp.Config{})
	wantError(t, err, context.DeadlineExceeded)
}

func TestAStreamOutlivesItsDialContext(t *testing.T) {
	l := listenStreamAt(t, loopback, srcp.Config{})
	ctx, cancel := context.WithCancel(patient(t))
	c, err := srcp.Dial(ctx, l.Addr().String(), srcp.Config{})
	cancel()
	write(t, owned(t, c, err), "hello")
	must(t, c.Close())
	readToEnd(t, accept(t, l), "hello")
}

func TestPortIsFreeOnceEverythingIsClosed(t *testing.T) {
	address := "127.0.0.1:0"
	for range 20 {
		l := listenStreamAt(t, address, srcp.Config{})
		address = l.Addr().String()
		client, server := dial(t, address, srcp.Config{}), accept(t, l)
		// The order in which an http.Server closes.
		must(t, l.Close())
		must(t, server.Close())
		must(t, client.Close())
	}
}

func TestDialTimeoutIsANetError(t *testing.T) {
	_, err := srcp.Dial(patient(t), silentPort(t).String(), srcp.Config{PeerTimeout: 50 * time.Millisecond})
	wantError(t, err, syscall.ETIMEDOUT)
	if netErr, ok := errors.AsType[net.Error](err); !ok || !netErr.Timeout() {
		t.Errorf("%v is not a net.Error that timed out", err)
	}
}
