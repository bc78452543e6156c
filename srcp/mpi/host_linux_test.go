package mpi_test

import (
	"errors"
	"os/exec"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp/mpi"
)

func init() {
	roles["split by host"] = func(world *mpi.Comm) error {
		reversed, err := world.Split(0, -world.Rank())
		if err != nil {
			return err
		}
		local, err := reversed.SplitByHost()
		if err != nil {
			return err
		}
		members := make([]int, local.Size())
		return errors.Join(mpi.Allgather(local, []int{world.Rank()}, members),
			same("the ranks of this host", members, [][]int{{3, 0}, {4, 1}, {2}}[world.Rank()%3]), varying(world, []int{0, 9001, 2}, []int{3}))
	}
}

func TestSplitByHostFindsTheRanksOfEachHost(t *testing.T) {
	t.Parallel()
	lan := testlan.Bridged(t, 3)
	must(t, runProcesses(t, "split by host", 5, lan.Hosts[0].IP4.String(), func(rank int, cmd *exec.Cmd) { lan.Hosts[rank%3].Start(cmd) })...)
}
