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
	n, err := queues(name)
	if err != nil {
		return 0, fmt.Errorf("xsk: count queues of %q: %w", name, err)
	}
	return n, nil
}

func queues(name string) (int, error) {
	if len(name) >= unix.IFNAMSIZ {
		return 0, unix.ENODEV // the ioctl would cut it short, perhaps to another's name
	}
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return 0, err
	}
	defer tool.Close()
	channels, err := tool.GetChannels(name)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return 1, nil
	}
	if err != nil {
		return 0, err
	}
	return max(1, int(channels.RxCount+channels.CombinedCount)), nil
}
