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
	// maxFiles is what a Welcome carries. The kernel closes any more.
	maxFiles = 3
)

// ErrMalformed is a message that breaks the protocol.
var ErrMalformed = errors.New("malformed message on the control socket")

// Message is anything that can be sent on the control socket.
type Message interface {
	Greeting | Request | Welcome | Hop | Notice
}

// Send sends one message, with copies of the descriptors.
func Send[M Message](conn *net.UnixConn, m M, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	encoded, err := json.Marshal(m)
	if err == nil {
		_, _, err = conn.WriteMsgUnix(encoded, rights, nil)
	}
	return err
}

// TrySend is like Send, but never waits. It reports whether it sent.
func TrySend[M Message](conn *net.UnixConn, m M) (sent bool) {
	encoded, _ := json.Marshal(m) // No Message can fail.
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			sent = unix.Sendto(int(fd), encoded, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil) == nil
		})
	}
	return sent
}

// Receive waits for one message, and drops any descriptors that come with it. It
// returns io.EOF once the other side has hung up.
func Receive[M Message](conn *net.UnixConn) (M, error) {
	m, _, err := receive[M](conn, nil)
	return m, err
}

// ReceiveFiles is like Receive, but returns the descriptors, for the caller to close.
func ReceiveFiles[M Message](conn *net.UnixConn) (M, []int, error) {
	return receive[M](conn, make([]byte, unix.CmsgSpace(4*maxFiles)))
}

func receive[M Message](conn *net.UnixConn, control []byte) (m M, fds []int, err error) {
	var buffer [maxMessage]byte
	n, controlLen, _, _, err := conn.ReadMsgUnix(buffer[:], control)
	if err != nil {
		return m, nil, err
	}
	headers, _ := unix.ParseSocketControlMessage(control[:controlLen]) // The kernel wrote them.
	for i := range headers {
		rights, _ := unix.ParseUnixRights(&headers[i])
		fds = append(fds, rights...)
	}
	if n == 0 {
		err = io.EOF
	} else if json.Unmarshal(buffer[:n], &m) != nil {
		err = ErrMalformed
	}
	if err != nil {
		CloseAll(fds)
		return m, nil, err
	}
	return m, fds, nil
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
