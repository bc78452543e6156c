package xsk

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/route/ethtool"
)

// Permitted returns nil if the calling thread may create an AF_XDP socket, and
// otherwise an error that wraps the errno and names the remedy. [Open] can
// still fail for want of locked memory or of a free queue.
func Permitted() error {
	fd, err := newDescriptor()
	if err == nil {
		err = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("xsk: %w", err)
	}
	return nil
}

// Queues returns the number of active receive queues of the named interface, in
// the calling thread's network namespace, or 1 if its driver does not say.
// It needs no privileges.
//
// Some drivers add queues while a program is attached in driver mode, so count
// both before and after attaching. Give an added queue a socket with ForceCopy,
// and do not send on it: virtio-net cannot release a zero-copy socket whose queue
// has gone, and the kernel crashes at the next attachment.
func Queues(name string) (int, error) {
	c, err := channels(name)
	return c.Receive, err
}

// TransmitQueues is like [Queues], for sending. A socket can be bound to a queue
// beyond these, but the kernel drops all that it sends.
func TransmitQueues(name string) (int, error) {
	c, err := channels(name)
	return c.Transmit, err
}

// ReceiveRing is like [Queues], for the number of frames that the card wants for
// each of them, or 0 if its driver does not say. A zero-copy socket that cannot
// spare so many has to keep waking the driver.
func ReceiveRing(name string) (int, error) {
	frames, err := ethtool.Read(name, (*ethtool.Device).ReceiveRing)
	if err != nil {
		return 0, fmt.Errorf("xsk: read ring size of %q: %w", name, err)
	}
	return frames, nil
}

func channels(name string) (ethtool.Channels, error) {
	c, err := ethtool.Read(name, (*ethtool.Device).Channels)
	if err != nil {
		return c, fmt.Errorf("xsk: count queues of %q: %w", name, err)
	}
	return c, nil
}
