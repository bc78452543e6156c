package mpi_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/mpi"
)

func init() {
	roles["collectives"] = func(c *mpi.Comm) error {
		return errors.Join(collectives(c, 3, []int{0, 3}), collectives(c, 20_000, []int{1}))
	}
	roles["fast collectives"] = func(c *mpi.Comm) error {
		return errors.Join(roles["collectives"](c), equal("whether AF_XDP carried any", c.Stats().XDP.BytesReceived > 0, true))
	}
}

func TestCollectivesOverALossyNetwork(t *testing.T) {
	t.Parallel()
	key := t.TempDir() + "/key"
	must(t, os.WriteFile(key, []byte(srcp.NewKey().Export()), 0o600))
	lan := testlan.Bridged(t, 4, testlan.Wire())
	lan.Lose(20)
	must(t, runProcesses(t, "fast collectives", 4, fmt.Sprintf("[%v]:7100", lan.Hosts[0].IP6), func(rank int, cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "SRCP_PATH=xdp", "SRCP_KEY_FILE="+key)
		lan.Hosts[rank].Start(cmd)
	})...)
	must(t, equal("whether any frame was lost", lan.Affected() > 0, true))
}

// Debian maps a host's own name to loopback, which the other hosts cannot use.
func TestRanksThatReachTheServerByLoopback(t *testing.T) {
	t.Parallel()
	a, b := testlan.Pair(t)
	must(t, runProcesses(t, "collectives", 4, a.IP4.String(), func(rank int, cmd *exec.Cmd) {
		host := b
		if rank%2 == 0 {
			host, cmd.Env = a, append(cmd.Env, "SRCP_SERVER=localhost")
		}
		host.Start(cmd)
	})...)
}

func TestEveryHostNamesTheRankThatWasKilled(t *testing.T) {
	t.Parallel()
	lan := testlan.Bridged(t, 4)
	wantVictimNamed(t, runProcesses(t, "death", 4, lan.Hosts[0].IP4.String(), func(rank int, cmd *exec.Cmd) { lan.Hosts[rank].Start(cmd) }))
}

func TestCollectivesWithCertificates(t *testing.T) {
	t.Parallel()
	lan, authority := testlan.Bridged(t, 4), testpki.NewAuthority("job")
	lan.Lose(20)
	must(t, runProcesses(t, "collectives", 4, lan.Hosts[0].IP4.String(), func(rank int, cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, authority.Files(t, lan.Hosts[rank].IP4.String()).Environment()...)
		lan.Hosts[rank].Start(cmd)
	})...)
}
