//go:build linux && !android && !srcp_portable

package path

import (
	"strconv"
	"sync"

	"github.com/srcp/srcp/internal/netinfo"
)

// zones translates between the zones of link-local addresses, which are
// interface names, and the indices that sockets use.
type zones struct {
	namespace *netinfo.Namespace

	mu      sync.Mutex
	names   map[int]string
	indices map[string]int
}

func newZones(namespace *netinfo.Namespace) *zones {
	return &zones{namespace: namespace, names: map[int]string{}, indices: map[string]int{}}
}

// resolve returns the interface that a zone gives by name or number.
func (z *zones) resolve(zone string) (name string, index int, err error) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if index, ok := z.indices[zone]; ok {
		return z.names[index], index, nil
	}
	link, err := z.namespace.LinkByName(zone)
	if number, notNumber := strconv.Atoi(zone); err != nil && notNumber == nil {
		link, err = z.namespace.LinkByIndex(number)
	}
	if err != nil {
		return "", 0, err
	}
	z.names[link.Index], z.indices[link.Name], z.indices[zone] = link.Name, link.Index, link.Index
	return link.Name, link.Index, nil
}

// index returns zero for no zone, and for an interface that has gone.
func (z *zones) index(zone string) (index int) {
	if zone != "" {
		_, index, _ = z.resolve(zone)
	}
	return index
}

// name returns no zone for an interface that has gone.
func (z *zones) name(index int) string {
	z.mu.Lock()
	name, ok := z.names[index]
	z.mu.Unlock()
	if !ok {
		name, _, _ = z.resolve(strconv.Itoa(index))
	}
	return name
}
