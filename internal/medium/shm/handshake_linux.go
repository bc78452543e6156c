package shm

import (
	"context"
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// handshakeTimeout allows for a peer that waits for a processor.
const handshakeTimeout = 5 * time.Second

var (
	errStranger  = errors.New("it knows no session's secret")
	errHandshake = errors.New("the peer broke the rules of the link")
	errNoFile    = errors.New("the peer's memory did not arrive: this process may be out of descriptors")
)

// call opens a link to the Hub that has made an offer.
func (l *link) call(o offer) error {
	ringSize, err := budget.admit(l, time.Now())
	if err != nil {
		return err
	}
	var conn *net.UnixConn
	err = l.hub.config.InNamespace(func() (err error) {
		conn, err = net.DialUnix(network, nil, o.Name.address())
		return err
	})
	if conn != nil {
		err = errors.Join(err, l.adopt(conn))
	}
	if err == nil {
		_, err = conn.Write(encode(message{Kind: kindHello, Secret: o.Call}))
	}
	if err == nil {
		err = l.receiveMemory()
	}
	if err == nil {
		err = l.sendMemory(ringSize)
	}
	return err
}

// answer opens a link for a connection that proves to be from the peer of one of our sessions.
func (l *link) answer(conn *net.UnixConn) error {
	if err := l.adopt(conn); err != nil {
		return err
	}
	n, err := conn.Read(l.buffer[:])
	if err != nil {
		return err
	}
	hello, ok := decode[message](l.buffer[:n])
	l.hub.config.Lock.Lock()
	b := l.hub.offers[hello.Secret]
	if ok = ok && hello.Kind == kindHello && b != nil && b.link == nil; ok {
		// So one session can hold one link at most, and learns why it fails.
		b.join(l)
	}
	l.hub.config.Lock.Unlock()
	if !ok {
		return errStranger
	}
	ringSize, err := budget.admit(l, time.Now())
	if err == nil {
		err = l.sendMemory(ringSize)
	}
	if err == nil {
		err = l.receiveMemory()
	}
	return err
}

func (l *link) adopt(conn *net.UnixConn) error {
	l.conn = conn
	// Unlike Close, this never waits for the reader.
	context.AfterFunc(l.ctx, func() { _ = conn.CloseRead() })
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return errors.Join(raw.Control(func(fd uintptr) { l.fd = int(fd) }), conn.SetDeadline(time.Now().Add(handshakeTimeout)))
}

func (l *link) sendMemory(ringSize int64) error {
	own, fd, err := newMemory(ringSize)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	l.own = own
	_, _, err = l.conn.WriteMsgUnix(encode(message{Kind: kindMemory}), unix.UnixRights(fd), nil)
	return err
}

func (l *link) receiveMemory() error {
	control := make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := l.conn.ReadMsgUnix(l.buffer[:], control)
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	for _, fd := range fds {
		defer unix.Close(fd)
	}
	switch m, ok := decode[message](l.buffer[:max(n, 0)]); {
	case err != nil:
	case !ok || m.Kind != kindMemory:
		err = errHandshake
	case len(fds) != 1:
		err = errNoFile
	default:
		l.peer, err = openMemory(fds[0])
	}
	return err
}
