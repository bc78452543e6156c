//go:build linux

package netinfo

import (
	"errors"
	"fmt"
	"math"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// IPsec reports whether an outbound or inbound IPsec policy protects or blocks
// UDP between the local address src and dst. In doubt it says yes: a policy for
// only some ports, marks or links counts, and a zero or wildcard src matches any.
//
// The kernel shows policies only to holders of CAP_NET_ADMIN. Others get an
// error that matches [os.ErrPermission].
func (n *Namespace) IPsec(src, dst netip.Addr) (bool, error) {
	src, dst, err := barePair(src, dst)
	if err != nil {
		return false, fmt.Errorf("IPsec policy for %v: %w", dst, err)
	}
	policies, err := n.IPsecPolicies()
	return policies.Cover(src, dst), err
}

// Policies is a snapshot of a namespace's IPsec policies.
type Policies struct{ list []policy }

// IPsecPolicies is for callers that ask what [Namespace.IPsec] does about every
// packet. It needs the same privilege.
func (n *Namespace) IPsecPolicies() (Policies, error) {
	var list []policy
	err := n.Do(func() (err error) {
		list, err = consistent(listPolicies)
		return err
	})
	switch {
	case errors.Is(err, unix.EPROTONOSUPPORT): // a kernel built without IPsec
		return Policies{}, nil
	case errors.Is(err, unix.EPERM):
		return Policies{}, fmt.Errorf("list IPsec policies (needs CAP_NET_ADMIN): %w", err)
	case err != nil:
		return Policies{}, fmt.Errorf("list IPsec policies: %w", err)
	}
	return Policies{list}, nil
}

// Cover is [Namespace.IPsec] for addresses that have no zone and are not IPv4-mapped.
func (p Policies) Cover(local, remote netip.Addr) bool {
	return covered(p.list, netlink.XFRM_DIR_OUT, local, remote) || covered(p.list, netlink.XFRM_DIR_IN, remote, local)
}

// A policy is an xfrm policy that can apply to UDP on an ordinary link.
type policy struct {
	direction netlink.Dir
	from, to  netip.Prefix
	priority  uint32 // the lowest wins
	exempts   bool   // it lets packets pass in the clear
	partial   bool   // it applies to only some packets between its addresses
}

// covered reports whether a policy applies that no exemption outranks.
func covered(policies []policy, direction netlink.Dir, from, to netip.Addr) bool {
	const none = math.MaxUint64
	var protection, exemption uint64 = none, none
	for _, p := range policies {
		fromSure, fromMaybe := holds(p.from, from)
		toSure, toMaybe := holds(p.to, to)
		switch {
		case p.direction != direction || !fromMaybe || !toMaybe:
		case !p.exempts:
			protection = min(protection, uint64(p.priority))
		case fromSure && toSure && !p.partial:
			exemption = min(exemption, uint64(p.priority))
		}
	}
	return protection != none && protection <= exemption
}

// holds reports whether prefix contains addr, where the zero Addr is unknown.
func holds(prefix netip.Prefix, addr netip.Addr) (surely, possibly bool) {
	if !addr.IsValid() {
		return prefix.Bits() == 0, true
	}
	return prefix.Contains(addr), prefix.Contains(addr)
}

// listPolicies decodes the dump itself, because netlink.XfrmPolicyList takes
// an IPv6 prefix that ends in twelve zero bytes, such as fd77::/64, for IPv4.
func listPolicies() ([]policy, error) {
	request := nl.NewNetlinkRequest(nl.XFRM_MSG_GETPOLICY, unix.NLM_F_DUMP)
	replies, err := request.Execute(unix.NETLINK_XFRM, nl.XFRM_MSG_NEWPOLICY)
	if err != nil {
		return nil, err
	}
	var policies []policy
	for _, reply := range replies {
		p, relevant, err := parsePolicy(reply)
		if err != nil {
			return nil, err
		}
		if relevant {
			policies = append(policies, p)
		}
	}
	return policies, nil
}

func parsePolicy(message []byte) (p policy, relevant bool, err error) {
	if len(message) < nl.SizeofXfrmUserpolicyInfo {
		return policy{}, false, fmt.Errorf("policy of %d bytes: %w", len(message), unix.EBADMSG)
	}
	info := nl.DeserializeXfrmUserpolicyInfo(message)
	attrs, err := nl.ParseRouteAttrAsMap(message[nl.SizeofXfrmUserpolicyInfo:])
	if err != nil {
		return policy{}, false, err
	}
	_, transforms := attrs[nl.XFRMA_TMPL]
	_, marked := attrs[nl.XFRMA_MARK]
	_, forXfrmLink := attrs[nl.XFRMA_IF_ID]
	selector := &info.Sel
	p = policy{
		direction: netlink.Dir(info.Dir),
		from:      selectorPrefix(selector.Family, selector.Saddr, selector.PrefixlenS),
		to:        selectorPrefix(selector.Family, selector.Daddr, selector.PrefixlenD),
		priority:  info.Priority,
		exempts:   !transforms && netlink.PolicyAction(info.Action) == netlink.XFRM_POLICY_ALLOW,
		partial:   marked || selector.SportMask != 0 || selector.DportMask != 0 || selector.Ifindex != 0,
	}
	return p, !forXfrmLink && (selector.Proto == 0 || selector.Proto == unix.IPPROTO_UDP), nil
}

func selectorPrefix(family uint16, addr nl.XfrmAddress, bits uint8) netip.Prefix {
	if family == unix.AF_INET {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(addr[:])), int(bits))
	}
	return netip.PrefixFrom(netip.AddrFrom16(addr), int(bits))
}
