package daemon

import (
	"io"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// lingerLimit is how long a close may take before it is interrupted.
const lingerLimit = 5 * time.Millisecond

// briskly runs a close that may be the last for descriptors that a client has sent,
// or has left in a socket's queue. One may be a socket that lingers for as long as
// the client likes, unless a signal comes. The runtime ignores a spare SIGURG.
func briskly(closer func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread, closed := unix.Gettid(), make(chan struct{})
	defer close(closed)
	go func() {
		for {
			select {
			case <-closed:
				return
			case <-time.After(lingerLimit):
				_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG)
			}
		}
	}()
	closer()
}

// discard closes a client's descriptors.
func discard(fds []int) {
	if len(fds) > 0 {
		briskly(func() { ipc.CloseAll(fds) })
	}
}

// dismiss closes a connection or a listener that nothing else is using.
func dismiss(socket io.Closer) { briskly(func() { _ = socket.Close() }) }
