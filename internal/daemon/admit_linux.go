package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/user"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/unixsock"
)

// controlTimeout is how long a client may take to say what it wants, or to make
// room for a message.
const controlTimeout = 5 * time.Second

func (d *Daemon) acceptClients() {
	for {
		conn, err := d.control.listener.AcceptUnix()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return
		case err == nil:
			d.connections.Go(func() { d.serveConn(conn) })
		default:
			if d.registry.logs.Allow() {
				d.config.Logger.Warn("cannot accept a client", "error", err)
			}
			time.Sleep(unixsock.AcceptPause)
		}
	}
}

func identify(conn *net.UnixConn) (who ipc.Process, err error) {
	peer, err := unixsock.Peer(conn)
	if err != nil {
		return who, err
	}
	who = ipc.Process{PID: int(peer.Pid), UID: int(peer.Uid), User: strconv.FormatUint(uint64(peer.Uid), 10)}
	if u, err := user.LookupId(who.User); err == nil {
		who.User = u.Username
	}
	return who, nil
}

// serveConn serves one connection to its end.
func (d *Daemon) serveConn(conn *net.UnixConn) {
	ctx, hangUp := context.WithCancel(d.ctx)
	// Closing is left to this goroutine, and must come last: see closeSocket.
	shut := make(chan struct{})
	context.AfterFunc(ctx, func() {
		_, _ = conn.CloseRead(), conn.CloseWrite()
		close(shut)
	})
	var account *account
	defer func() {
		hangUp()
		<-shut
		if closeSocket(conn); account != nil {
			d.registry.disconnect(account)
		}
	}()
	_ = conn.SetDeadline(time.Now().Add(controlTimeout))
	who, err := identify(conn)
	if err != nil {
		return
	}
	greeting := ipc.Greeting{Versions: []int{ipc.Version}, Namespace: d.control.namespace}
	if account, err = d.registry.connect(who); err != nil {
		d.registry.refuse(who, err)
		greeting.Refusal = err.Error()
		_ = ipc.Send(conn, greeting) // It is being turned away anyway.
		return
	}
	// The wait comes before the greeting, so that no socket of the client's sits
	// in our queue meanwhile.
	if account.lookUps.WaitN(ctx, requestCost) != nil {
		return
	}
	_ = conn.SetDeadline(time.Now().Add(controlTimeout))
	c := &client{daemon: d, conn: conn, hangUp: hangUp, who: who, account: account}
	if err = ipc.Send(conn, greeting); err == nil {
		err = c.answer(ctx)
	}
	if err != nil && !hungUp(err) {
		d.registry.refuse(who, err)
		_ = ipc.Send(conn, ipc.Welcome{Refusal: err.Error()}) // Likewise.
	}
}

// hungUp reports whether err says only that one side has left.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}

// answer reads the Request and serves it. Its error is the reason for a refusal.
func (c *client) answer(ctx context.Context) error {
	request, fds, err := ipc.ReceiveFiles[ipc.Request](c.conn)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("no request came within %v", controlTimeout)
	case errors.Is(err, ipc.ErrNoDescriptors):
		err = fmt.Errorf("it is %w", err)
	case err != nil:
	case request.Version != ipc.Version:
		err = fmt.Errorf("the client speaks protocol version %d and srcpd %d: upgrade the older one", request.Version, ipc.Version)
	case request.Purpose == ipc.ForStatus:
	case request.Purpose != ipc.ToAttach || len(fds) != 1:
		err = errors.New("a request must be for the status, or bring one UDP socket to attach")
	default:
		if c.socket, err = c.daemon.inspect(fds[0]); err == nil {
			err = c.daemon.checkAddress(c.socket.bound.Addr())
		}
	}
	// Keeping the socket would keep its port after the client had died.
	closePassed(fds)
	switch {
	case err != nil:
		return err
	case request.Purpose == ipc.ForStatus:
		status := c.daemon.Status()
		return ipc.SendStatus(c.conn, &status)
	}
	return c.run(ctx)
}
