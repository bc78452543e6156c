package udp

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

var errNoInterface = errors.New(`no such interface ("ip address" lists them)`)

// Zones translates between the zones of link-local addresses, which are interface
// names, and the indices that sockets use. It asks through the UDP socket, which is
// in the right namespace and works without netlink.
type Zones struct {
	socket int

	mu      sync.Mutex
	names   map[int]string
	indices map[string]int
}

// resolve returns the interface that a zone gives by name or number.
func (z *Zones) resolve(zone string) (name string, index int, err error) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if index, ok := z.indices[zone]; ok {
		return z.names[index], index, nil
	}
	request, err := unix.NewIfreq(zone)
	if err == nil {
		err = unix.IoctlIfreq(z.socket, unix.SIOCGIFINDEX, request)
	}
	if err == nil {
		name, index = zone, int(request.Uint32())
	} else if number, notNumber := strconv.ParseInt(zone, 10, 32); notNumber == nil {
		request = new(unix.Ifreq)
		request.SetUint32(uint32(number))
		err = unix.IoctlIfreq(z.socket, unix.SIOCGIFNAME, request)
		name, index = request.Name(), int(number)
	}
	if err != nil {
		return "", 0, fmt.Errorf("interface %q: %w", zone, errNoInterface)
	}
	if z.names == nil {
		z.names, z.indices = map[int]string{}, map[string]int{}
	}
	z.names[index], z.indices[name], z.indices[zone] = name, index, index
	return name, index, nil
}

// index returns zero for no zone, and for an interface that has gone.
func (z *Zones) index(zone string) (index int) {
	if zone != "" {
		_, index, _ = z.resolve(zone)
	}
	return index
}

// Name returns no zone for an interface that has gone.
func (z *Zones) Name(index int) string {
	z.mu.Lock()
	name, ok := z.names[index]
	z.mu.Unlock()
	if !ok {
		name, _, _ = z.resolve(strconv.Itoa(index))
	}
	return name
}

// Canonical returns the name of the interface that a zone gives by name or number.
func (z *Zones) Canonical(zone string) (string, error) {
	name, _, err := z.resolve(zone)
	return name, err
}
