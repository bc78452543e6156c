package mpi_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp/mpi"
)

// Sizes in bytes on either side of what travels without an offer.
const small, large = 100, 300_000

const roleVariable = "MPI_TEST_ROLE"

// roles are what the test binary does as a rank of its own.
var roles = map[string]func(world *mpi.Comm) error{}

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		if err := play(roles[role]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

var (
	noise = testkit.Noise
	must  = testkit.MustAll
)

func same[T comparable](what string, got, want []T) error {
	if slices.Equal(got, want) {
		return nil
	}
	return fmt.Errorf("%s is %v (%d elements), want %v (%d)", what, got[:min(len(got), 12)], len(got), want[:min(len(want), 12)], len(want))
}

func equal[T comparable](what string, got, want T) error { return same(what, []T{got}, []T{want}) }

// fails returns nil if err matches cause, unless that is nil, and holds each text.
func fails(err, cause error, texts ...string) error {
	if err == nil || cause != nil && !errors.Is(err, cause) || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(err.Error(), text) }) {
		return fmt.Errorf("got the error %v, want %v with %q", err, cause, texts) //nolint:errorlint // Neither is the cause.
	}
	return nil
}

func blames(err, cause error, rank int, texts ...string) error {
	if failure, ok := errors.AsType[*mpi.RankError](err); !ok || failure.Rank != rank {
		return fmt.Errorf("got the error %v, want one that names rank %d", err, rank) //nolint:errorlint // It is not the cause.
	}
	return fails(err, cause, append(texts, fmt.Sprint("rank ", rank))...)
}

func onlyError(_ mpi.Status, err error) error { return err }

func expect(c *mpi.Comm, want []byte, from, tag int) error {
	buf := make([]byte, len(want))
	status, err := mpi.Recv(c, buf, from, tag)
	return errors.Join(err, equal("the count", status.Count, len(want)), same("the message", buf, want))
}

// pair runs a job of two.
func pair(t *testing.T, first, second func(*mpi.Comm) error) {
	t.Helper()
	testjob.Run(t, 2, func(c *mpi.Comm) error {
		if c.Rank() == 0 {
			return first(c)
		}
		return second(c)
	})
}

// unfinished is testjob.Run for bodies that end the job themselves.
func unfinished(t *testing.T, size int, body func(*mpi.Comm) error) {
	t.Helper()
	unfinishedWith(t, testjob.Configs(t, size), body)
}

func unfinishedWith(t *testing.T, configs []mpi.Config, body func(*mpi.Comm) error) {
	t.Helper()
	var joining sync.WaitGroup
	joining.Add(len(configs))
	must(t, testjob.Each(t, configs, func(config mpi.Config) error {
		world, err := mpi.Init(t.Context(), config)
		if joining.Done(); err != nil {
			return err
		}
		defer world.Abort("the test is over")
		// A body that ended the job sooner would fail a slow rank's Init.
		joining.Wait()
		return body(world)
	})...)
}
