package daemon

import (
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// reservation is an abstract socket whose name marks an interface as some
// daemon's, even while it is absent. Such names belong to a network namespace,
// and end with their process.
func reservation(name string) *net.UnixAddr { return &net.UnixAddr{Name: "@srcpd/interface/" + name} }

// Reserver returns the daemon that was told to serve an interface of the calling
// thread's namespace, if there is one.
//
// Anyone can take an abstract name. So a holder counts only if it is root, our own
// user, or known to have a daemon's privileges.
func Reserver(name string) (holder ipc.Process, found bool) {
	conn, err := net.DialUnix(ipc.Network, nil, reservation(name))
	if err != nil {
		return holder, false
	}
	defer conn.Close()
	holder, err = identify(conn)
	return holder, err == nil && (holder.UID == 0 || holder.UID == os.Geteuid() || administersNetwork(holder.PID))
}

// administersNetwork can tell only for root. Anyone has CAP_NET_ADMIN in a user
// namespace of their own.
func administersNetwork(pid int) bool {
	ours, _ := os.Readlink("/proc/self/ns/user")
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/user", pid))
	var sets [2]unix.CapUserData
	return err == nil && theirs == ours &&
		unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3, Pid: int32(pid)}, &sets[0]) == nil &&
		sets[0].Effective&(1<<unix.CAP_NET_ADMIN) != 0
}

// reserve holds an interface's name until release. If a stranger has it, attaching is
// the only test.
func reserve(name string) (release func(), err error) {
	listener, err := net.ListenUnix(ipc.Network, reservation(name))
	if err != nil {
		if holder, found := Reserver(name); found {
			return nil, fmt.Errorf("another srcpd (pid %d, user %s) has the interface %s: stop it first", holder.PID, holder.User, name)
		}
		return func() {}, nil
	}
	var answering sync.WaitGroup
	answering.Go(func() {
		// Connecting has told the caller all that it came for.
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			closeSocket(conn)
		}
	})
	return func() {
		_ = listener.SetDeadline(time.Now())
		answering.Wait()
		closeSocket(listener)
	}, nil
}
