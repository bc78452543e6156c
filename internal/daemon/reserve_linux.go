package daemon

import (
	"fmt"
	"net"
	"os"

	"github.com/srcp/srcp/internal/ipc"
)

// reservation is an abstract socket whose name marks an interface as some
// daemon's, even while it is absent. Such names belong to a network namespace,
// and end with their process.
func reservation(name string) *net.UnixAddr { return &net.UnixAddr{Name: "@srcpd/interface/" + name} }

// Reserver returns the daemon that was told to serve an interface of the calling
// thread's namespace, if there is one.
//
// Anyone can take an abstract name. So a holder counts only if it is root or our
// own user, or if we are root and it may be the service's user.
func Reserver(name string) (holder ipc.Process, found bool) {
	conn, err := net.DialUnix(ipc.Network, nil, reservation(name))
	if err != nil {
		return holder, false
	}
	defer conn.Close()
	holder, err = identify(conn)
	us := os.Geteuid()
	return holder, err == nil && (holder.UID == 0 || holder.UID == us || us == 0)
}

// reserve returns nil if a stranger has the name. Attaching is then the only test.
func (d *Daemon) reserve(name string) (*net.UnixListener, error) {
	listener, err := net.ListenUnix(ipc.Network, reservation(name))
	if err != nil {
		if holder, found := Reserver(name); found {
			return nil, fmt.Errorf("another srcpd (pid %d, user %s) has the interface %s: stop it first", holder.PID, holder.User, name)
		}
		return nil, nil
	}
	go func() {
		// Connecting has told the caller all that it came for.
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener, nil
}
