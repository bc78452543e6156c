package bpf

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// destination is a key of the steered set. It mirrors struct destination in steer.c.
type destination struct {
	Address   [16]byte // IPv4 takes the first four bytes
	Port      [2]byte  // big-endian
	IPVersion uint8
	Zero      uint8
}

func newDestination(to netip.AddrPort) (destination, error) {
	addr := to.Addr().Unmap().WithZone("")
	if !addr.IsValid() || addr.IsUnspecified() || to.Port() == 0 {
		return destination{}, fmt.Errorf("needs a specific address and port: %w", unix.EINVAL)
	}
	d := destination{IPVersion: 6}
	if addr.Is4() {
		d.IPVersion = 4
	}
	copy(d.Address[:], addr.AsSlice())
	binary.BigEndian.PutUint16(d.Port[:], to.Port())
	return d, nil
}
