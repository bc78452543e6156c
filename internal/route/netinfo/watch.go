//go:build linux

package netinfo

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// watchedGroups are the netlink multicast groups, with group g at bit g-1.
// Rules and next-hop objects are there because they too change routes.
const watchedGroups = (1<<unix.RTNLGRP_LINK | 1<<unix.RTNLGRP_NEIGH | 1<<unix.RTNLGRP_NEXTHOP |
	1<<unix.RTNLGRP_IPV4_IFADDR | 1<<unix.RTNLGRP_IPV4_ROUTE | 1<<unix.RTNLGRP_IPV4_RULE |
	1<<unix.RTNLGRP_IPV6_IFADDR | 1<<unix.RTNLGRP_IPV6_ROUTE | 1<<unix.RTNLGRP_IPV6_RULE) >> 1

// policyGroups are XFRMGRP_EXPIRE and XFRMGRP_POLICY, which x/sys lacks.
const policyGroups = 2 | 8

// Watch calls changed after any later change to a link, address, route or
// neighbour, until Close. The calls come one at a time from a goroutine that is
// not in the namespace and sleeps while nothing changes. One call may stand for
// many changes, but however slow changed is, one always follows the last.
//
// The kernel does not announce learnt path MTUs.
func (n *Namespace) Watch(changed func()) error {
	return n.watch(unix.NETLINK_ROUTE, watchedGroups, changed)
}

// WatchIPsec is like Watch, for IPsec policies. It needs CAP_NET_ADMIN.
func (n *Namespace) WatchIPsec(changed func()) error {
	err := n.watch(unix.NETLINK_XFRM, policyGroups, changed)
	if errors.Is(err, unix.EPROTONOSUPPORT) { // a kernel built without IPsec
		return nil
	}
	return err
}

func (n *Namespace) watch(protocol int, groups uint32, changed func()) error {
	var socket *os.File
	err := n.Do(func() (err error) {
		socket, err = subscribe(protocol, groups)
		return err
	})
	if err == nil {
		err = n.startWatcher(socket, changed)
	}
	if err != nil {
		if socket != nil {
			socket.Close()
		}
		return fmt.Errorf("watch the network: %w", err)
	}
	return nil
}

func subscribe(protocol int, groups uint32) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("bind", err)
	}
	return os.NewFile(uintptr(fd), "netlink"), nil
}

func (n *Namespace) startWatcher(socket *os.File, changed func()) error {
	conn, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.failure != nil {
		return n.failure
	}
	n.watched = append(n.watched, socket)
	n.watchers.Go(func() {
		for awaitEvents(conn) {
			changed()
		}
	})
	return nil
}

// maxDiscards lets a callback, or Close, through a storm of events.
const maxDiscards = 1024

// awaitEvents waits for events and discards all that are queued. It returns
// false once the socket is closed.
func awaitEvents(conn syscall.RawConn) bool {
	return conn.Read(func(fd uintptr) bool {
		var first [1]byte // a short read drops the rest of its message
		for discarded := range maxDiscards {
			// An overrun reads as ENOBUFS, once, and counts as an event.
			if _, err := unix.Read(int(fd), first[:]); errors.Is(err, unix.EAGAIN) {
				return discarded > 0
			}
		}
		return true
	}) == nil
}
