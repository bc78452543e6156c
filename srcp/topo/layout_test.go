package topo_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp/mpi"
	"github.com/srcp/srcp/srcp/topo"
)

func TestMain(m *testing.M) {
	for _, name := range []string{"SRCP_TOPOLOGY", "SRCP_RANK", "SRCP_SIZE", "SRCP_KEY_FILE"} {
		_ = os.Unsetenv(name)
	}
	m.Run()
}

func equal[T any](what string, got, want T) error {
	if !reflect.DeepEqual(got, want) {
		return fmt.Errorf("%s is %v, want %v", what, got, want)
	}
	return nil
}

var must = testkit.MustAll

func says(err error, words string) error {
	if err == nil || !strings.Contains(err.Error(), words) {
		return fmt.Errorf("the error is %q, want one with %q", fmt.Sprint(err), words)
	}
	return nil
}

func parse(t testkit.TB, spec string, size int) *topo.Layout {
	t.Helper()
	l, err := topo.Parse(spec, size)
	must(t, err)
	return l
}

// graphFile writes text into dir, and returns its spec.
func graphFile(t testkit.TB, dir, text string) string {
	t.Helper()
	name := filepath.Join(dir, "net")
	must(t, os.WriteFile(name, []byte(text), 0o600))
	return "graph:" + name
}

// describe gives each rank's name and neighbours, as in "a[1] b[0]".
func describe(l *topo.Layout) string {
	var ranks []string
	for rank := range l.Size() {
		ranks = append(ranks, fmt.Sprintf("%s%v", l.Name(rank), l.Neighbours(rank)))
	}
	return strings.Join(ranks, " ")
}

func survivesDOT(t testkit.TB, dir string, l *topo.Layout) {
	t.Helper()
	var text strings.Builder
	must(t, l.WriteDOT(&text))
	must(t, equal("the layout read back", describe(parse(t, graphFile(t, dir, text.String()), 0)), describe(l)))
}

func TestParse(t *testing.T) {
	for _, c := range []struct {
		spec string
		size int
		want string
	}{
		{"array:2x3x4", 0, "array:2x3x4"}, {"mesh:0x0", 72, "mesh:9x8"}, {"torus:0x3x0", 6, "torus:2x3x1"},
		{"ring:0", 1, "ring:1"}, {" Mesh: 4 X 04 ", 16, "mesh:4x4"}, {"mesh:64×64", 0, "mesh:64x64"},
	} {
		must(t, equal(c.spec, parse(t, c.spec, c.size).String(), c.want))
	}
}

func TestParseRefuses(t *testing.T) {
	for _, c := range []struct {
		spec string
		size int
		want string
	}{
		{"", 1, "unknown topology"}, {"cube:3", 0, "unknown topology"}, {"mesh", 4, "whole numbers"},
		{"mesh:4x", 0, "whole numbers"}, {"mesh:-2x-2", 4, "whole numbers"}, {"ring:2x2", 0, "write torus"},
		{"mesh:0x2", 0, "give the number of ranks"}, {"mesh:0x2", 7, "must divide"}, {"mesh:2x2", 5, "has 4 ranks, but the job has 5"},
		{"mesh:64x65", 0, "at most 4096"}, {"ring:99999999999999999999", 0, "at most 4096"},
		{"mesh:" + strings.Repeat("2x", 64) + "2", 0, "at most 4096"}, {"ring:0", 4097, "from 1 to 4096"},
		{"ring:0", -1, "from 1 to 4096"}, {"graph:", 0, "names no file"}, {"graph:absent", 0, "absent"},
	} {
		_, err := topo.Parse(c.spec, c.size)
		must(t, says(err, c.want))
	}
}

func TestDims(t *testing.T) {
	// Open MPI 4.1.4 gives these for 1 to 9 ranks.
	for axes, all := range map[int]string{
		2: "[[1 1] [2 1] [3 1] [2 2] [5 1] [3 2] [7 1] [4 2] [3 3]]",
		3: "[[1 1 1] [2 1 1] [3 1 1] [2 2 1] [5 1 1] [3 2 1] [7 1 1] [2 2 2] [3 3 1]]",
	} {
		var got [][]int
		for size := 1; size <= 9; size++ {
			dims, err := topo.Dims(size, make([]int, axes)...)
			must(t, err)
			got = append(got, dims)
		}
		must(t, equal("Dims", fmt.Sprint(got), all))
	}
	for _, args := range [][]int{{7, 0, 3, 0}, {0, 0}, {4, -2, 0}, {4, 2}, {2}, {4, math.MaxInt, math.MaxInt}} {
		if dims, err := topo.Dims(args[0], args[1:]...); err == nil {
			t.Errorf("Dims%v is %v, want an error", args, dims)
		}
	}
	dims, err := topo.Dims(math.MaxInt32, make([]int, 1000)...)
	must(t, err)
	must(t, equal("the start of a prime's extents", dims[:2], []int{math.MaxInt32, 1}))
}

func TestDimsMatchesExhaustiveSearch(t *testing.T) {
	var search func(n, count, limit int) []int
	search = func(n, count, limit int) []int {
		if n == 1 {
			return slices.Repeat([]int{1}, count)
		}
		for d := 2; d <= limit && count > 0; d++ {
			if n%d == 0 {
				if rest := search(n/d, count-1, d); rest != nil {
					return append([]int{d}, rest...)
				}
			}
		}
		return nil
	}
	for size := 1; size <= 1100; size++ {
		for axes := 1; axes <= 5; axes++ {
			dims, err := topo.Dims(size, make([]int, axes)...)
			must(t, err, equal("Dims", dims, search(size, axes, size)))
		}
	}
}

func TestPlaces(t *testing.T) {
	const none = mpi.NoRank
	mesh, torus := parse(t, "mesh:3x2", 0), parse(t, "torus:3x2", 0)
	shift := func(l *topo.Layout, rank, axis, displacement int) [2]int {
		source, destination := l.Shift(rank, axis, displacement)
		return [2]int{source, destination}
	}
	must(t,
		equal("ranks in a mesh", []int{mesh.Rank(0, 1), mesh.Rank(2, 1), mesh.Rank(-1, 0), mesh.Rank(0, 2), mesh.Rank(1), mesh.Rank()}, []int{1, 5, none, none, none, none}),
		equal("ranks in a torus", []int{torus.Rank(-1, 0), torus.Rank(3, 1), torus.Rank(math.MinInt, math.MaxInt)}, []int{4, 1, 3}),
		equal("a shift round", shift(torus, 0, 0, 1), [2]int{4, 2}),
		equal("a shift at an edge", shift(mesh, 5, 1, 1), [2]int{4, none}),
		equal("the longest shift round", shift(torus, 0, 0, math.MinInt), [2]int{4, 2}),
		equal("the longest shift", shift(mesh, 2, 0, math.MinInt), [2]int{none, none}),
		equal("a shift along no axis", shift(torus, 0, 2, 1), [2]int{none, none}),
		equal("a shift of no rank", shift(torus, 6, 0, 1), [2]int{none, none}),
		equal("no rank's place", fmt.Sprint(mesh.Coords(-1), mesh.Neighbours(6), mesh.Name(6)), "[] []"),
	)
}

func TestGridsMatchTheirDefinitions(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{"array", "mesh", "torus"}).Draw(t, "kind")
		dims := rapid.SliceOfN(rapid.IntRange(1, 4), 1, 3).Draw(t, "dims")
		l := parse(t, kind+":"+strings.ReplaceAll(strings.Trim(fmt.Sprint(dims), "[]"), " ", "x"), 0)
		for rank := range l.Size() {
			here, want := l.Coords(rank), []int(nil)
			for other := range l.Size() {
				differing, near := 0, false
				for axis, coord := range l.Coords(other) {
					if distance := max(coord-here[axis], here[axis]-coord); distance != 0 {
						differing++
						near = kind == "array" || distance == 1 || kind == "torus" && distance == dims[axis]-1
					}
				}
				if differing == 1 && near {
					want = append(want, other)
				}
			}
			must(t, equal("Neighbours", l.Neighbours(rank), want), equal("Rank", l.Rank(here...), rank),
				equal("the order of ranks", slices.Compare(l.Coords(rank-1), here), -1))
		}
		survivesDOT(t, dir, l)
	})
}
