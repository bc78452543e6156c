package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp/mpi"
)

func play(role func(*mpi.Comm) error) error {
	world, err := mpi.Init(context.Background(), mpi.Config{})
	if err == nil {
		err = role(world)
	}
	if err != nil {
		return err
	}
	return world.Finalize()
}

const victim = 2

func init() {
	roles["barriers"] = func(c *mpi.Comm) (err error) {
		for i := 0; i < 1000 && err == nil; i++ {
			err = c.Barrier()
		}
		return err
	}
	roles["death"] = func(c *mpi.Comm) error {
		if err := c.Barrier(); err != nil {
			return err
		}
		switch c.Rank() {
		case victim:
			self, err := os.FindProcess(os.Getpid())
			return errors.Join(err, self.Kill())
		case 0:
			return mpi.Send(c, make([]byte, large), victim, 0)
		case 1:
			// By now the others have died too.
			time.Sleep(2 * time.Second)
		}
		// This is for a rank that is alive, and will exit because of the victim.
		return onlyError(mpi.Recv(c, []int{0}, 0, 0))
	}
}

// rankProcess returns a rank that is yet to be started, and where its output goes.
func rankProcess(t *testing.T, role string, rank, size int, server string) (*exec.Cmd, *strings.Builder) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	cmd, output := exec.CommandContext(ctx, os.Args[0]), new(strings.Builder)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, fmt.Sprint("SRCP_RANK=", rank), fmt.Sprint("SRCP_SIZE=", size), "SRCP_SERVER="+server,
		"GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = output, output
	return cmd, output
}

// runProcesses returns each rank's failure, with its output.
func runProcesses(t *testing.T, role string, size int, server string, start func(rank int, cmd *exec.Cmd)) []error {
	var waits []func() error
	for rank := range size {
		cmd, output := rankProcess(t, role, rank, size, server)
		start(rank, cmd)
		waits = append(waits, func() error {
			if err := cmd.Wait(); err != nil {
				return fmt.Errorf("process %d: %w: %s", rank, err, output)
			}
			return nil
		})
	}
	errs := make([]error, size)
	for rank, wait := range waits {
		errs[rank] = wait()
	}
	return errs
}

func onLoopback(t *testing.T, role string, size int) []error {
	return runProcesses(t, role, size, testjob.FreeAddress(t), func(_ int, cmd *exec.Cmd) { must(t, cmd.Start()) })
}

func wantVictimNamed(t *testing.T, errs []error) {
	t.Helper()
	for rank, err := range errs {
		if rank != victim {
			must(t, fails(err, nil, fmt.Sprintf("mpi: rank %d has died", victim)))
		}
	}
}

// Most have no link to it.
func TestEveryRankNamesTheOneThatWasKilled(t *testing.T) {
	t.Parallel()
	wantVictimNamed(t, onLoopback(t, "death", 8))
}

// The benchmark does this with 64.
func TestMoreRanksThanCoresFinishTheirBarriers(t *testing.T) {
	must(t, onLoopback(t, "barriers", 12)...)
}
