package xsk

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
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
func Queues(name string) (int, error) {
	return countQueues(name, func(c channels) uint32 { return c.receive })
}

// TransmitQueues is like [Queues], for sending. A socket can be bound to a queue
// beyond these, but the kernel drops all that it sends.
func TransmitQueues(name string) (int, error) {
	return countQueues(name, func(c channels) uint32 { return c.transmit })
}

// ReceiveRing is like [Queues], for the number of frames that the card wants for
// each of them, or 0 if its driver does not say. A zero-copy socket that cannot
// spare so many has to keep waking the driver.
func ReceiveRing(name string) (int, error) {
	sizes := ringSizes{command: unix.ETHTOOL_GRINGPARAM}
	if err := askDriver(name, &sizes); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return 0, fmt.Errorf("xsk: read ring size of %q: %w", name, err)
	}
	return int(sizes.receive), nil
}

func countQueues(name string, oneWay func(channels) uint32) (int, error) {
	c := channels{command: unix.ETHTOOL_GCHANNELS}
	if err := askDriver(name, &c); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return 0, fmt.Errorf("xsk: count queues of %q: %w", name, err)
	}
	return max(1, int(oneWay(c)+c.combined)), nil
}
