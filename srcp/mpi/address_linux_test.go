package mpi_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp/mpi"
)

// addNetwork gives a host an address that no other can reach.
func addNetwork(host *testlan.Host, prefix string) {
	host.Run("ip", "link", "add", "wan0", "type", "bridge")
	host.Run("ip", "addr", "add", prefix, "dev", "wan0")
	host.Run("ip", "link", "set", "wan0", "up")
}

// runOnHosts runs a rank on each host, with further variables.
func runOnHosts(t *testing.T, hosts []*testlan.Host, env func(rank int) []string) {
	must(t, runProcesses(t, "collectives", len(hosts), hosts[0].IP4.String(), func(rank int, cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, env(rank)...)
		hosts[rank].Start(cmd)
	})...)
}

func TestAHeadNodeOnTwoNetworks(t *testing.T) {
	t.Parallel()
	head, node := testlan.Pair(t)
	addNetwork(head, "10.88.0.1/24")
	runOnHosts(t, []*testlan.Host{head, node, head, node}, func(rank int) []string {
		return []string{"SRCP_SERVER=" + []string{"10.88.0.1", head.IP4.String()}[rank%2]}
	})
}

func TestRanksFindTheIPVersionThatWorksForEachPair(t *testing.T) {
	t.Parallel()
	lan := testlan.Bridged(t, 4)
	// Host 3 has only IPv6, and hosts 1 and 2 lose each other's IPv4 without a word.
	lan.Hosts[3].Run("ip", "-4", "addr", "flush", "dev", "eth0")
	lan.Fault(fmt.Sprintf("ip saddr %v ip daddr %v drop", lan.Hosts[2].IP4, lan.Hosts[1].IP4))
	runOnHosts(t, lan.Hosts, func(rank int) []string {
		if rank == 3 {
			return []string{"SRCP_SERVER=" + lan.Hosts[0].IP6.String()}
		}
		return nil
	})
}

func TestACertificateNeedsOnlyOneAddressOfItsHost(t *testing.T) {
	t.Parallel()
	lan, authority := testlan.Bridged(t, 4), testpki.NewAuthority("job")
	// The kernel never sends from the second address of a subnet.
	lan.Hosts[2].Run("ip", "addr", "add", "10.77.0.102/24", "dev", "eth0")
	names := []string{lan.Hosts[0].IP4.String(), lan.Hosts[1].IP6.String(), "10.77.0.102", lan.Hosts[3].IP6.String()}
	runOnHosts(t, lan.Hosts, func(rank int) []string { return authority.Files(t, names[rank]).Environment() })
}

func TestAHigherRankMustPassTheChecksForAServer(t *testing.T) {
	t.Parallel()
	authority := testpki.NewAuthority("job")
	for name, clientAuth := range map[string]tls.ClientAuthType{"mutual": tls.RequireAndVerifyClientCert, "no client certificate": tls.NoClientCert} {
		t.Run(name, func(t *testing.T) {
			configs := testjob.Configs(t, 2)
			configs[0].Network.TLS, configs[1].Network.TLS = authority.Member("127.0.0.1"), authority.Member("elsewhere.test")
			configs[0].Network.TLS.ClientAuth = clientAuth
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var joined atomic.Bool
			errs := testjob.Each(t, configs, func(config mpi.Config) error {
				defer cancel()
				world, err := mpi.Init(ctx, config)
				if err == nil {
					joined.Store(true)
					world.Abort("the test has failed")
				}
				return err
			})
			must(t, errors.Join(equal("whether a rank joined", joined.Load(), false), fails(errs[1], mpi.ErrDied, "certificate must bear")))
		})
	}
}

func init() {
	roles["late link"] = func(c *mpi.Comm) error {
		// Ranks 1 and 3 have no link in the tree.
		if c.Rank()%2 == 0 {
			return nil
		}
		return onlyError(mpi.Sendrecv(c, []int{1}, 4-c.Rank(), 0, []int{0}, 4-c.Rank(), 0))
	}
}

func TestAddressesThatWereSilentAreTriedAgain(t *testing.T) {
	t.Parallel()
	lan := testlan.Bridged(t, 4)
	from, to := lan.Hosts[3], lan.Hosts[1]
	lan.Fault(fmt.Sprintf("ip saddr %v ip daddr %v drop", from.IP4, to.IP4))
	lan.Fault(fmt.Sprintf("ip6 saddr %v ip6 daddr %v counter drop", from.IP6, to.IP6))
	must(t, runProcesses(t, "late link", 4, lan.Hosts[0].IP4.String(), func(rank int, cmd *exec.Cmd) {
		if lan.Hosts[rank].Start(cmd); rank == 3 {
			// Once the second address is being tried, the first has been given up.
			for start := time.Now(); lan.Affected() == 0 && time.Since(start) < time.Minute; {
				time.Sleep(100 * time.Millisecond)
			}
			must(t, equal("whether IPv6 was tried", lan.Affected() > 0, true))
			to.Run("ip", "-6", "addr", "flush", "dev", "eth0")
			lan.Heal()
		}
	})...)
}
