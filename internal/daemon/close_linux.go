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

// interruptLinger runs a close that may be the last for descriptors that a client has sent,
// or has left in a socket's queue. One may be a socket that lingers for as long as
// the client likes, unless a signal comes. The runtime ignores a spare SIGURG.
func interruptLinger(closer func()) {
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

// closePassed closes a client's descriptors.
func closePassed(fds []int) {
	if len(fds) > 0 {
		interruptLinger(func() { ipc.CloseAll(fds) })
	}
}

// closeSocket closes a connection or a listener that nothing else is using.
func closeSocket(socket io.Closer) { interruptLinger(func() { _ = socket.Close() }) }
