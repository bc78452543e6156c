package daemon

import (
	"net/netip"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// watchPolicies keeps d.policies up to date from now on.
func (d *Daemon) watchPolicies() error {
	err := d.namespace.WatchIPsec(func() {
		d.policyChanges.Add(1)
		d.readPolicies()
	})
	d.readPolicies()
	return err
}

// readPolicies leaves none if it fails, and the supervisor then tries again.
func (d *Daemon) readPolicies() {
	d.readingPolicies.Lock()
	defer d.readingPolicies.Unlock()
	policies, err := d.namespace.IPsecPolicies()
	if err == nil {
		d.policies.Store(&policies)
	} else if d.policies.Swap(nil) != nil && d.ctx.Err() == nil {
		d.config.Logger.Warn("delivering nothing until the IPsec policies can be read", "reason", err)
	}
}

// policyCache is the answer for the last peer, since a host can have thousands of policies.
type policyCache struct {
	policies *netinfo.Policies
	remote   netip.Addr
	covered  bool
}

// needsIPsec reports whether the kernel might refuse a plain packet on hop. The
// caller holds client.delivering.
func (c *claim) needsIPsec(hop ipc.Hop) bool {
	client, last := c.client, &c.lastPolicy
	policies := client.daemon.policies.Load()
	if policies == nil {
		return true
	}
	hop.Local, hop.Remote = hop.Local.WithZone(""), hop.Remote.WithZone("")
	if last.policies != policies || last.remote != hop.Remote {
		*last = policyCache{policies, hop.Remote, policies.Cover(hop.Local, hop.Remote)}
		// A client that only receives would not otherwise learn why its packets stop.
		if last.covered {
			if r := client.routes.get(hop); r != nil && r.egress != nil {
				client.refresh(hop)
			}
		}
	}
	return last.covered
}
