package unixsock

import (
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// AcceptPause is how long to wait after a failure to accept. The cause is a lack of
// descriptors, so an immediate retry would fail too.
const AcceptPause = 100 * time.Millisecond

// Peer returns the process, user and group of the other end, as they were when it connected or listened.
func Peer(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(controlErr, err)
}

// IsOurUser reports whether the other end belongs to this process's user, or to root.
func IsOurUser(conn *net.UnixConn) bool {
	peer, err := Peer(conn)
	return err == nil && (peer.Uid == 0 || peer.Uid == uint32(os.Geteuid()) && !standsForOthers(peer.Uid))
}

// standsForOthers reports whether uid may be the one that the kernel gives for all users outside our user namespace.
func standsForOthers(uid uint32) bool {
	overflow := "65534"
	if text, err := os.ReadFile("/proc/sys/kernel/overflowuid"); err == nil {
		overflow = strings.TrimSpace(string(text))
	}
	if strconv.FormatUint(uint64(uid), 10) != overflow {
		return false
	}
	mapping, err := os.ReadFile("/proc/self/uid_map")
	return err != nil || !slices.Equal(strings.Fields(string(mapping)), []string{"0", "0", "4294967295"})
}
