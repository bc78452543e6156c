//go:build linux

// Package testlan builds small Ethernet networks out of network namespaces and
// veth pairs, for tests and benchmarks.
//
// The namespaces have no names and are held only by descriptors, so even a
// killed test leaves nothing behind. The caller's own namespace is never changed.
//
// Building a network needs root. Without it the test is skipped, unless
// SRCP_REQUIRE_VETH=1 is in the environment, which makes it fail.
package testlan

// TB is the part of [testing.TB] that the package uses. Fatalf and Skipf must
// not return, and cleanups must run in reverse order.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Cleanup(f func())
}

// An Option changes every link of a network.
type Option func(*linkConfig)

// Queues gives each link n receive and n transmit queues instead of one.
func Queues(n int) Option { return func(c *linkConfig) { c.queues = n } }

// MTU sets each link's MTU, which is otherwise 1500. Below 1280 the kernel
// turns IPv6 off, and the hosts have no IP6.
func MTU(n int) Option { return func(c *linkConfig) { c.mtu = n } }

// Wire turns segmentation offloads off. With them, veth carries up to 64 KiB as
// one packet, which no wire does.
func Wire() Option { return func(c *linkConfig) { c.wire = true } }

// Pair returns two hosts whose eth0 are the ends of one veth pair, at
// 10.77.0.1/24 and fd77::1/64, and at 10.77.0.2/24 and fd77::2/64.
func Pair(t TB, opts ...Option) (a, b *Host) {
	t.Helper()
	config := newLinkConfig(opts)
	a, b = newHost(t), newHost(t)
	connect(config, a, b, hostLink)
	a.join(config, 0, 1)
	b.join(config, 0, 2)
	return a, b
}

// routerNumber is the last byte of the router's addresses in every subnet.
const routerNumber = 254

// Routed returns two hosts in different subnets and the router that is the
// default gateway of both. Host a is 10.77.0.1 and fd77::1; b is 10.77.1.1 and
// fd77:0:0:1::1. The router has the address ending in .254 or ::fe in each
// subnet. Its eth0, which its fields describe, faces a, and its eth1 faces b.
func Routed(t TB, opts ...Option) (a, b, router *Host) {
	t.Helper()
	config := newLinkConfig(opts)
	a, b, router = newHost(t), newHost(t), newHost(t)
	router.sysctl("ipv4/ip_forward", "1")
	router.sysctl("ipv6/conf/all/forwarding", "1")
	connect(config, a, router, hostLink)
	connect(config, b, router, "eth1")
	a.join(config, 0, 1)
	b.join(config, 1, 1)
	router.join(config, 0, routerNumber)
	gateway4, gateway6 := router.addAddresses(config, "eth1", 1, routerNumber)
	a.addDefaultRoutes(router.IP4, router.IP6)
	b.addDefaultRoutes(gateway4, gateway6)
	return a, b, router
}
