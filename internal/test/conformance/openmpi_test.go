//go:build linux

package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp/mpi"
)

const (
	mostRanks     = 9
	mpicc, mpirun = "mpicc.openmpi", "mpirun.openmpi"
)

// calls are what every rank's transcript must cover. Rank 0 also has Dims.
var calls = []string{
	"Allreduce", "Reduce", "Scan", "Exscan", "ReduceScatter", "Bcast", "Gather", "Scatter", "Allgather", "Alltoall",
	"Gatherv", "Scatterv", "Allgatherv", "Alltoallv", "Ibarrier", "Ibcast", "Iallreduce", "Split", "Split by", "Coords", "Shift",
}

func TestResultsAgreeWithOpenMPI(t *testing.T) {
	oracle := buildOracle(t)
	for size := 1; size <= mostRanks; size++ {
		t.Run(fmt.Sprintf("%d ranks", size), func(t *testing.T) {
			t.Parallel()
			theirs, ours := runOracle(t, oracle, size), make([]transcript, size)
			testjob.Run(t, size, func(world *mpi.Comm) error { return ours[world.Rank()].compute(world) })
			compared := 0
			for rank := range size {
				required := calls
				if rank == 0 {
					required = append([]string{"Dims"}, calls...)
				}
				if err := compare(ours[rank], theirs[rank], required); err != nil {
					t.Errorf("rank %d: %v", rank, err)
				}
				compared += len(theirs[rank])
			}
			t.Logf("%d results compared", compared)
		})
	}
}

// compute is the twin of the oracle's main.
func (t *transcript) compute(world *mpi.Comm) error {
	for _, part := range []func(*mpi.Comm) error{t.reductions, t.movements, t.varyingMovements, t.nonBlocking, t.splits, t.grids} {
		if err := part(world); err != nil {
			return err
		}
	}
	if world.Rank() == 0 {
		t.dims(world.Size())
	}
	return nil
}

func buildOracle(t *testing.T) string {
	t.Helper()
	for _, program := range []string{mpicc, mpirun} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("Open MPI is missing; Debian has it in openmpi-bin and libopenmpi-dev: %v", err)
		}
	}
	// Reading it here lets go test's cache see a change.
	source, err := os.Open("testdata/oracle.c")
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	oracle := filepath.Join(t.TempDir(), "oracle")
	compiler := exec.CommandContext(t.Context(), mpicc, "-O1", "-o", oracle, "-x", "c", "-")
	compiler.Stdin = source
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", compiler, err, output)
	}
	return oracle
}

// runOracle returns each rank's transcript. It uses a namespace, since mpirun listens on
// every interface.
func runOracle(t *testing.T, oracle string, size int) []transcript {
	t.Helper()
	host, _ := testlan.Pair(t)
	folder := t.TempDir()
	host.Run("env", "-i", "PATH="+os.Getenv("PATH"), "HOME="+folder, "TMPDIR="+folder,
		mpirun, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", "120",
		"--mca", "pml", "ob1", "--mca", "btl", "vader,self", "--mca", "mpi_yield_when_idle", "1",
		"-n", strconv.Itoa(size), oracle, folder)
	transcripts := make([]transcript, size)
	for rank := range transcripts {
		text, err := os.ReadFile(filepath.Join(folder, strconv.Itoa(rank)))
		if err != nil {
			t.Fatal(err)
		}
		transcripts[rank] = strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	}
	return transcripts
}
