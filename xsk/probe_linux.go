package xsk

import (
	"errors"
	"fmt"

	"github.com/safchain/ethtool"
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
	return countQueues(name, func(c ethtool.Channels) uint32 { return c.RxCount })
}

// TransmitQueues is like [Queues], for sending. A socket can be bound to a queue
// beyond these, but the kernel drops all that it sends.
func TransmitQueues(name string) (int, error) {
	return countQueues(name, func(c ethtool.Channels) uint32 { return c.TxCount })
}

func countQueues(name string, oneWay func(ethtool.Channels) uint32) (int, error) {
	c, err := channels(name)
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return 0, fmt.Errorf("xsk: count queues of %q: %w", name, err)
	}
	return max(1, int(oneWay(c)+c.CombinedCount)), nil
}

func channels(name string) (ethtool.Channels, error) {
	if len(name) >= unix.IFNAMSIZ {
		return ethtool.Channels{}, unix.ENODEV // the ioctl would cut it short, perhaps to another's name
	}
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return ethtool.Channels{}, err
	}
	defer tool.Close()
	return tool.GetChannels(name)
}
