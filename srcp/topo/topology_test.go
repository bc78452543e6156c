package topo_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp/mpi"
	"github.com/srcp/srcp/srcp/topo"
)

// onEach runs body on every rank of spec.
func onEach(t *testing.T, spec string, body func(*topo.Topology) error) {
	t.Helper()
	testjob.Run(t, parse(t, spec, 0).Size(), func(world *mpi.Comm) error {
		top, err := topo.New(world, spec)
		if err != nil {
			return err
		}
		return body(top)
	})
}

func TestGrids(t *testing.T) {
	for _, spec := range []string{"ring:1", "ring:2", "ring:5", "mesh:1", "mesh:3x2", "torus:2x1x3", "array:3x2"} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			onEach(t, spec, func(top *topo.Topology) error {
				return errors.Join(checkAxes(top), checkChannels(top), checkShifts(top))
			})
		})
	}
}

func checkAxes(top *topo.Topology) (err error) {
	for axis, extent := range top.Layout().Dims() {
		got, want, coords := make([]int, extent), make([]int, extent), top.Coords()
		for coords[axis] = range extent {
			want[coords[axis]] = top.Layout().Rank(coords...)
		}
		err = errors.Join(err, mpi.Allgather(top.Axis(axis), []int{top.Comm().Rank()}, got), equal("the axis", got, want))
	}
	return err
}

// A label says who sent it, and which way.
type label struct{ Rank, Axis, Step int }

func checkChannels(top *topo.Topology) (err error) {
	me, channels := top.Comm().Rank(), top.Channels()
	out, want := make([][]label, len(channels)), make([][]label, len(channels))
	var sends []*mpi.Request
	for i, c := range channels {
		axis, sign, step := 0, '+', 1
		_, _ = fmt.Sscanf(c.Name(), "%d%c%d", &axis, &sign, &step) // A step of 1 is left out.
		if sign == '-' {
			step = -step
		}
		_, peer := top.Layout().Shift(me, axis, step)
		byName, nameErr := top.Channel(c.Name())
		byStep, stepErr := top.Along(axis, step)
		err = errors.Join(err, nameErr, stepErr, equal("the peer", c.Rank(), peer), equal("whether it is found", byName == c && byStep == c, true))
		// Some are long enough to wait for their receive.
		if out[i] = slices.Repeat([]label{{me, axis, step}}, me*2000+1); peer != mpi.NoRank {
			want[i] = slices.Repeat([]label{{peer, axis, -step}}, peer*2000+1)
		}
		sends = append(sends, topo.Isend(c, out[i][:1]))
	}
	// The sends that are under way must not disturb it, nor reach the program's communicator.
	got, exchangeErr := topo.Exchange(top, out)
	_, leaked, probeErr := top.Comm().Iprobe(mpi.AnySource, mpi.AnyTag)
	err = errors.Join(err, exchangeErr, probeErr, equal("whether any leaked", leaked, false),
		equal("whether Exchange gave the right labels", slices.EqualFunc(got, want, slices.Equal), true))
	for i, c := range slices.Backward(channels) {
		buf := make([]label, 1)
		status, recvErr := topo.Recv(c, buf)
		if err = errors.Join(err, recvErr, equal("the source", status.Source, c.Rank())); want[i] != nil {
			err = errors.Join(err, equal("the label", buf[0], want[i][0]))
		}
	}
	return errors.Join(err, mpi.WaitAll(sends...))
}

func checkShifts(top *topo.Topology) (err error) {
	for axis := range top.Coords() {
		for _, displacement := range []int{-7, -1, 0, 1, 2} {
			coords, buf := top.Coords(), []int{mpi.NoRank}
			coords[axis] -= displacement
			_, shiftErr := topo.Shift(top, axis, displacement, []int{top.Comm().Rank()}, buf)
			err = errors.Join(err, shiftErr, equal("the shifted rank", buf[0], top.Layout().Rank(coords...)))
		}
	}
	return err
}

func TestCompass(t *testing.T) {
	onEach(t, "mesh:2x2", func(top *topo.Topology) (err error) {
		for i, name := range []string{"north", "south", "west", "east"} {
			c, nameErr := top.Channel(name)
			err = errors.Join(err, nameErr, equal(name, c.Name(), []string{"0-", "0+", "1-", "1+"}[i]), equal("its place", top.Channels()[i] == c, true))
		}
		return err
	})
}

func TestGraphChannels(t *testing.T) {
	onEach(t, graphFile(t, t.TempDir(), "hub a\nhub b\nalone"), func(top *topo.Topology) error {
		hub, err := top.Channel("hub")
		switch me := top.Comm().Rank(); me {
		case 0:
			got := make([]int, 2)
			channels := top.Channels()
			return errors.Join(mpi.WaitAll(topo.Irecv(channels[0], got[:1]), topo.Irecv(channels[1], got[1:])),
				equal("what arrived", got, []int{1, 2}), says(err, "it has [a, b]"))
		case 3:
			return says(err, `node "alone" has no neighbour "hub"`)
		default:
			return errors.Join(err, topo.Send(hub, []int{me}))
		}
	})
}

func TestMisuseIsAnError(t *testing.T) {
	onEach(t, "ring:1", func(top *topo.Topology) error {
		second := func(_ any, err error) error { return err }
		return errors.Join(
			says(second(top.Channel("north")), "no channel"), says(second(top.Channel("1+")), "no axis 1"),
			says(second(top.Along(0, 2)), "step of 2"), says(second(top.Along(-1, 1)), "no axis -1"),
			says(second(topo.Shift[int](top, 1, 1, nil, nil)), "no axis 1"), says(second(topo.Shift[int](nil, 0, 1, nil, nil)), "nil"),
			says(second(topo.Exchange[int](top, nil)), "has 2 channels"), says(second(topo.Exchange[int](nil, nil)), "nil"),
			says(second(topo.Exchange(top, make([][]string, 2))), mpi.ErrType.Error()),
			says(topo.Send(topo.Channel{}, []int{1}), ""), says(top.Axis(1).Barrier(), ""), says(second(topo.New(nil, "ring:1")), ""),
		)
	})
}

func TestNewFailsOnEveryRank(t *testing.T) {
	testjob.Run(t, 2, func(world *mpi.Comm) error {
		_, differ := topo.New(world, []string{"mesh:2", "ring:2"}[world.Rank()])
		_, faulty := topo.New(world, []string{"mesh:2", "mesh:3"}[world.Rank()])
		_, alike := topo.New(world, []string{"torus:0", "ring:2"}[world.Rank()])
		return errors.Join(alike, says(differ, "has ring:2"), says(faulty, []string{"rank 1 has no valid topology", "has 3 ranks"}[world.Rank()]))
	})
}

// initEach starts a job with a rank for each spec, and returns rank 0's layout and every error.
func initEach(t *testing.T, specs ...string) (layout string, errs []error) {
	errs = testjob.Each(t, testjob.Configs(t, len(specs)), func(config mpi.Config) error {
		top, err := topo.Init(t.Context(), specs[config.Rank], config)
		if err != nil {
			return err
		}
		if config.Rank == 0 {
			layout = top.Layout().String()
		}
		return top.Finalize()
	})
	return layout, errs
}

func TestInitComparesGraphsByContent(t *testing.T) {
	one, same, other := graphFile(t, t.TempDir(), "a b"), graphFile(t, t.TempDir(), "graph { a -- b }"), graphFile(t, t.TempDir(), "a c")
	_, errs := initEach(t, one, same)
	must(t, errs...)
	_, errs = initEach(t, one, other)
	must(t, says(errs[0], "graph of 2 nodes"), says(errs[1], "graph of 2 nodes"))
}

func TestTheLauncherFillsInTheSpec(t *testing.T) {
	one, same, other := graphFile(t, t.TempDir(), "a b"), graphFile(t, t.TempDir(), "a,b"), graphFile(t, t.TempDir(), "a c")
	const conflict = "but was started with"
	for _, c := range []struct{ spec, launched, want, failure string }{
		{"", "ring:2", "ring:2", ""}, {"mesh:0x0", "mesh:1x2", "mesh:1x2", ""}, {"mesh:1x0", "mesh:0x0", "mesh:1x2", ""},
		{"ring:0", "torus:2", "ring:2", ""}, {"graph:", one, one, ""}, {one, same, one, ""},
		{"", "", "", "no topology is given"}, {"graph:", "", "", "names no file"}, {"ring:2", "ring", "", "SRCP_TOPOLOGY: "},
		{"mesh:0x0", "torus:2x1", "", conflict}, {"mesh:0x0", "mesh:2", "", conflict}, {"mesh:2x0", "mesh:1x2", "", conflict}, {one, other, "", conflict},
	} {
		t.Setenv("SRCP_TOPOLOGY", c.launched)
		layout, errs := initEach(t, c.spec, c.spec)
		if c.failure != "" {
			must(t, says(errs[0], c.failure))
		} else {
			must(t, append(errs, equal("the layout", layout, c.want))...)
		}
	}
}
