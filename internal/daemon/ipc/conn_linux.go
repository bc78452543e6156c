package ipc

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"golang.org/x/sys/unix"
)

const (
	// Network is the control socket's type, which keeps messages apart.
	Network = "unixpacket"
	// maxMessage holds a Welcome with hundreds of interfaces.
	maxMessage = 8 << 10
	// maxFiles is the most that Linux passes at once. With less room it would close
	// the rest inside our read, and closing can block.
	maxFiles = 253
)

// ErrMalformed is a message that breaks the protocol.
var ErrMalformed = errors.New("malformed message on the control socket")

// ErrNoDescriptors means that the receiver could not take all that were sent.
var ErrNoDescriptors = errors.New("out of file descriptors: raise its ulimit -n")

// Message is anything that can be sent on the control socket.
type Message interface {
	Greeting | Request | Welcome | Hop | Notice | PortChange
}

// Send sends one message, with copies of the descriptors.
func Send[M Message](conn *net.UnixConn, m M, fds ...int) error {
	encoded, err := json.Marshal(m)
	if err == nil {
		_, _, err = conn.WriteMsgUnix(encoded, rights(fds), nil)
	}
	return err
}

func rights(fds []int) []byte {
	if len(fds) == 0 {
		return nil
	}
	return unix.UnixRights(fds...)
}

// TrySend is like Send, but never waits. It reports whether it sent.
func TrySend[M Message](conn *net.UnixConn, m M, fds ...int) (sent bool) {
	encoded, _ := json.Marshal(m) // No Message can fail.
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			sent = unix.Sendmsg(int(fd), encoded, rights(fds), nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) == nil
		})
	}
	return sent
}

// Receive waits for one message from a side that is trusted to send no descriptors
// with it. It returns io.EOF once that side has hung up.
func Receive[M Message](conn *net.UnixConn) (M, error) {
	m, fds, err := ReceiveFiles[M](conn)
	CloseAll(fds)
	return m, err
}

// ReceiveFiles is like Receive, but returns the descriptors, even with an error, for
// the caller to close.
func ReceiveFiles[M Message](conn *net.UnixConn) (m M, fds []int, err error) {
	fds, err = newReceiver(conn).receive(&m)
	return m, fds, err
}

// ClientMessage is what an attached client sends: a Hop or a PortChange. The other is zero.
type ClientMessage struct {
	Hop
	PortChange
}

// ClientReader reads an attached client's messages, and reuses its buffers.
type ClientReader struct{ receiver }

// NewClientReader returns one for a single goroutine.
func NewClientReader(conn *net.UnixConn) *ClientReader { return &ClientReader{newReceiver(conn)} }

// Next is like ReceiveFiles.
func (r *ClientReader) Next() (m ClientMessage, fds []int, err error) {
	fds, err = r.receive(&m)
	return m, fds, err
}

type receiver struct {
	conn            *net.UnixConn
	buffer, control []byte
}

func newReceiver(conn *net.UnixConn) receiver {
	return receiver{conn, make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4*maxFiles))}
}

func (r receiver) receive(message any) (fds []int, err error) {
	n, controlLen, flags, _, err := r.conn.ReadMsgUnix(r.buffer, r.control)
	headers, _ := unix.ParseSocketControlMessage(r.control[:max(controlLen, 0)]) // The kernel wrote them.
	for i := range headers {
		rights, _ := unix.ParseUnixRights(&headers[i])
		fds = append(fds, rights...)
	}
	switch {
	case err != nil:
	case flags&unix.MSG_CTRUNC != 0:
		err = ErrNoDescriptors
	case n == 0:
		err = io.EOF
	case json.Unmarshal(r.buffer[:n], message) != nil:
		err = ErrMalformed
	}
	return fds, err
}

// CloseAll closes descriptors on which nothing is buffered.
func CloseAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// NamespaceOf returns the network namespace of a socket.
func NamespaceOf(socket int) (NamespaceCookie, error) {
	cookie, err := unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	if err != nil {
		return 0, fmt.Errorf("identifying a socket's network namespace: %w", err)
	}
	return NamespaceCookie(cookie), nil
}
