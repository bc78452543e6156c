// Package testjob runs the ranks of a parallel job as goroutines, on loopback, for tests.
package testjob

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/mpi"
)

// patience is far longer than any sound job takes.
const patience = 2 * time.Minute

// sharing has jobs use the path auto, and small ones begin by moving to shared memory.
var sharing = os.Getenv("SRCP_TEST_SHM") != ""

// mostSharing is the size of the largest job whose links all fit one process.
const mostSharing = 4

// Configs returns the Config of each rank of a new job.
func Configs(t testing.TB, size int) []mpi.Config {
	t.Helper()
	configs := make([]mpi.Config, size)
	server, job := FreeAddress(t), rand.Text()
	for rank := range configs {
		configs[rank] = mpi.Config{Rank: rank, Size: size, Server: server, Job: job, Network: srcp.Config{Path: srcp.PathUDP}}
		if sharing {
			configs[rank].Network.Path = srcp.PathAuto
		}
	}
	return configs
}

// Each calls f with every Config at once, and returns their errors in the same order.
func Each(t testing.TB, configs []mpi.Config, f func(mpi.Config) error) []error {
	t.Helper()
	errs, done := make([]error, len(configs)), make(chan struct{}, len(configs))
	for i, config := range configs {
		go func() {
			errs[i] = f(config)
			done <- struct{}{}
		}()
	}
	late := time.After(patience)
	for range configs {
		select {
		case <-done:
		case <-late:
			t.Fatalf("the job still runs after %v", patience)
		}
	}
	return errs
}

// Run calls body on each rank of a new job, between Init and Finalize, and fails the test
// on any error. A body that fails aborts the job.
func Run(t testing.TB, size int, body func(world *mpi.Comm) error) {
	t.Helper()
	errs := Each(t, Configs(t, size), func(config mpi.Config) error {
		world, err := mpi.Init(t.Context(), config)
		if err == nil {
			if sharing && size <= mostSharing {
				err = awaitSharing(world)
			}
			if err == nil {
				err = body(world)
			}
			if err != nil {
				world.Abort("the test failed")
			} else {
				err = world.Finalize()
			}
		}
		if err != nil {
			return fmt.Errorf("rank %d of %d: %w", config.Rank, size, err)
		}
		return nil
	})
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// awaitSharing keeps all ranks talking until each shares memory with every other.
func awaitSharing(world *mpi.Comm) error {
	out, in := make([]byte, world.Size()), make([]byte, world.Size())
	for sharers := 0; sharers < world.Size(); {
		others := 0
		for _, p := range world.Stats().Peers {
			if p.Path == srcp.PathSHM {
				others++
			}
		}
		if others >= world.Size()-1 {
			out = bytes.Repeat([]byte{1}, len(out))
		}
		if err := mpi.Alltoall(world, out, in); err != nil {
			return err
		}
		sharers = bytes.Count(in, []byte{1})
	}
	return nil
}
