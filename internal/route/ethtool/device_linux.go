package ethtool

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Device is one interface. It stays in the network namespace in which it was
// opened, whichever thread uses it, and follows the interface to a new name.
type Device struct {
	socket int
	index  uint32
}

// Open returns the named interface of the calling thread's network namespace.
// Only Request needs a privilege.
func Open(name string) (*Device, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, unix.ENODEV // The name is too long to be one.
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, request); err != nil {
		_ = unix.Close(socket)
		return nil, err
	}
	return &Device{socket, request.Uint32()}, nil
}

// Close releases the Device.
func (d *Device) Close() { _ = unix.Close(d.socket) }

// Read opens the named interface for one query, such as (*Device).Channels.
func Read[T Channels | int | string](name string, query func(*Device) (T, error)) (answer T, err error) {
	d, err := Open(name)
	if err != nil {
		return answer, err
	}
	defer d.Close()
	return query(d)
}

// Channels are an interface's queues, as ethtool -l shows them.
type Channels struct {
	// Receive and Transmit count the queues in use. Each is at least 1.
	Receive, Transmit int
	// MaxCombined is the most pairs that the card has, or 0 if its driver does not say.
	MaxCombined int
}

// Channels counts the queues. A driver that does not say has one each way.
func (d *Device) Channels() (Channels, error) {
	c := channels{command: unix.ETHTOOL_GCHANNELS}
	if err := ask(d, &c); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return Channels{}, err
	}
	return Channels{max(1, int(c.receive+c.combined)), max(1, int(c.transmit+c.combined)), int(c.maxCombined)}, nil
}

// ReceiveRing returns the frames in each receive ring, or 0 if the driver does not say.
func (d *Device) ReceiveRing() (int, error) {
	sizes := ringSizes{command: unix.ETHTOOL_GRINGPARAM}
	if err := ask(d, &sizes); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return 0, err
	}
	return int(sizes.receive), nil
}

// Driver returns the name of the driver, or "" if it does not say.
func (d *Device) Driver() (string, error) {
	info := unix.EthtoolDrvinfo{Cmd: unix.ETHTOOL_GDRVINFO}
	if err := ask(d, &info); err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return "", err
	}
	return unix.ByteSliceToString(info.Driver[:]), nil
}

// channels is the kernel's struct ethtool_channels.
type channels struct {
	command                        uint32
	_, _, _, maxCombined           uint32
	receive, transmit, _, combined uint32
}

// ringSizes is the kernel's struct ethtool_ringparam.
type ringSizes struct {
	command uint32
	_       [4]uint32 // the maxima
	receive uint32
	_       [3]uint32
}

type query interface {
	channels | ringSizes | unix.EthtoolDrvinfo | stringCount | featureNames | featureStates | featureChanges
}

// ask runs the command in q, which the answer overwrites.
func ask[T query](d *Device, q *T) error {
	named := unix.Ifreq{}
	named.SetUint32(d.index)
	if err := unix.IoctlIfreq(d.socket, unix.SIOCGIFNAME, &named); err != nil {
		return err
	}
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *T
		_    [24]byte // the rest of struct ifreq's union
	}{data: q}
	copy(request.name[:], named.Name())
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d.socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	return nil
}
