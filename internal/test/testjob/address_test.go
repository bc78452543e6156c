package testjob

import (
	"net/netip"
	"testing"
)

func TestAFreeAddressIsGivenToNobodyElse(t *testing.T) {
	const firstEphemeral = 32768
	address := FreeAddress(t)
	if netip.MustParseAddrPort(address).Port() >= firstEphemeral {
		t.Errorf("%s could be given to a socket that asks for port 0", address)
	}
	if reserve(t, address) == nil {
		t.Errorf("%s was reserved twice", address)
	}
}
