package rendezvous

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// maxAddresses bounds what one host adds to the Wiring, and the time that trying them all takes.
const maxAddresses = 32

// localNetworks returns this host's addresses that another could use, each with its prefix length.
func localNetworks() (networks []netip.Prefix) {
	addrs, _ := net.InterfaceAddrs() // Where that is forbidden, the address that the server sees must do.
	for _, addr := range addrs {
		if network, err := netip.ParsePrefix(addr.String()); err == nil && network.Addr().IsGlobalUnicast() {
			networks = append(networks, network)
		}
	}
	return networks
}

func addressesOf(networks []netip.Prefix) (addrs []netip.Addr) {
	for _, network := range networks {
		addrs = append(addrs, network.Addr())
	}
	return addrs
}

// locate fills in where the ranks are. own is the server's addresses.
func (w *Wiring) locate(applicants map[int]*applicant, own []netip.Addr) {
	w.Addresses, w.ServerHost = map[int][]netip.Addr{}, -1
	hosts := map[string]int{}
	for rank := range len(applicants) {
		a := applicants[rank]
		// Ranks of one host may come from different addresses, and those of several from one, through NAT.
		keys := []string{fmt.Sprint(a.from, a.Addresses)}
		local := a.from.IsLoopback() || slices.Contains(own, a.from)
		if local {
			keys = []string{"server"}
		} else if slices.Contains(a.Addresses, a.from) {
			keys = []string{a.from.String(), fmt.Sprint(a.Addresses)}
		}
		host := rank
		for _, key := range keys {
			if earlier, found := hosts[key]; found {
				host = earlier
			}
		}
		for _, key := range keys {
			hosts[key] = host
		}
		if local {
			w.ServerHost = host
		}
		if len(w.Addresses[host]) == 0 {
			w.Addresses[host] = a.Addresses[:min(len(a.Addresses), maxAddresses)]
		}
		w.Ranks, w.Hosts = append(w.Ranks, netip.AddrPortFrom(a.from, a.Port)), append(w.Hosts, host)
	}
}

// Candidates returns the addresses at which this rank, me, may reach another. First is the one on
// the network that leads to the server, and next those on networks to which this host is attached.
func (w *Wiring) Candidates(me, rank int) (candidates []netip.AddrPort) {
	add := func(addr netip.Addr) {
		if candidate := netip.AddrPortFrom(addr, w.Ranks[rank].Port()); !slices.Contains(candidates, candidate) {
			candidates = append(candidates, candidate)
		}
	}
	host := w.Hosts[rank]
	remote := host != w.Hosts[me]
	if remote && host == w.ServerHost {
		add(w.server)
	}
	add(w.Ranks[rank].Addr())
	for _, attached := range []bool{true, false} {
		for _, addr := range w.Addresses[host] {
			// Many hosts have the same private address, such as a container bridge's.
			ours := slices.ContainsFunc(w.networks, func(n netip.Prefix) bool { return n.Addr() == addr })
			if (!remote || !ours) && attached == slices.ContainsFunc(w.networks, func(n netip.Prefix) bool { return n.Contains(addr) }) {
				add(addr)
			}
		}
	}
	return candidates
}
