package topo

import (
	"context"
	"os"
	"slices"

	"github.com/srcp/srcp/internal/parallel/launcher"
	"github.com/srcp/srcp/srcp/mpi"
)

// Topology is one rank's view of a Layout in a running job. Its methods are safe for
// concurrent use.
type Topology struct {
	layout *Layout
	comm   *mpi.Comm
	// private carries the channels' messages, where no receive of the program's can take them.
	private  *mpi.Comm
	axes     []*mpi.Comm
	channels []Channel
}

// Init joins the job as mpi.Init does, and lays its ranks out as spec says. It fails unless
// all ranks have the same layout, and at once if spec is wrong. It overwrites config.Topology.
//
// $SRCP_TOPOLOGY, which "srcprun --topology" sets, fills in what spec leaves open: its extents
// of 0, the file of "graph:", or all of an empty spec. If the two conflict, Init fails.
//
// Every rank must call Finalize before it exits.
func Init(ctx context.Context, spec string, config mpi.Config) (*Topology, error) {
	size := config.Size
	if size == 0 {
		place, err := launcher.Find(os.Getenv)
		if err != nil {
			return nil, err
		}
		size = place.Size
	}
	layout, err := reconcile(spec, os.Getenv(launcher.TopologyVariable), size)
	if err != nil {
		return nil, err
	}
	config.Topology = layout.fingerprint()
	world, err := mpi.Init(ctx, config)
	if err != nil {
		return nil, err
	}
	t, err := wire(world, layout)
	if err != nil {
		world.Abort(err.Error())
	}
	return t, err
}

// New lays out the ranks of c, which keep their numbers, as spec says. It is a collective, and
// fails on every rank unless all have the same layout. It ignores $SRCP_TOPOLOGY, which
// describes the whole job.
func New(c *mpi.Comm, spec string) (*Topology, error) {
	layout, err := agree(c, spec)
	if err != nil {
		return nil, err
	}
	return wire(c, layout)
}

func wire(c *mpi.Comm, layout *Layout) (*Topology, error) {
	private, err := c.Dup()
	if err != nil {
		return nil, err
	}
	t := &Topology{layout: layout, comm: c, private: private}
	for axis, coord := range t.Coords() {
		first := layout.move(c.Rank(), axis, -coord)
		line, err := c.Split(first, coord)
		if err != nil {
			return nil, err
		}
		t.axes = append(t.axes, line)
		for _, step := range layout.steps(c.Rank(), axis) {
			t.channels = append(t.channels, t.gridChannel(axis, step))
		}
	}
	if layout.spec.kind == graph {
		for _, rank := range layout.Neighbours(c.Rank()) {
			t.channels = append(t.channels, Channel{comm: private, rank: rank, name: layout.Name(rank)})
		}
	}
	return t, nil
}

// Comm returns the communicator of all the ranks, for the program's own messages and collectives.
func (t *Topology) Comm() *mpi.Comm { return t.comm }

// Layout returns the places of all the ranks.
func (t *Topology) Layout() *Layout { return t.layout }

// Coords returns this rank's coordinates, or nil in a graph.
func (t *Topology) Coords() []int { return t.layout.Coords(t.comm.Rank()) }

// Axis returns the communicator of the ranks whose coordinates differ from this one's only along
// axis. A rank's number in it is that coordinate. So in two dimensions Axis(0) is this rank's
// column, and Axis(1) its row. If there is no such axis it returns nil, on which calls fail.
func (t *Topology) Axis(axis int) *mpi.Comm {
	if !t.layout.hasAxis(axis) {
		return nil
	}
	return t.axes[axis]
}

// Channels returns this rank's channels. A graph's are in order of rank. A grid's are in order
// of axis and then of step, and a mesh's include those that lead off its edge: in two
// dimensions they are always north, south, west and east.
func (t *Topology) Channels() []Channel { return slices.Clone(t.channels) }

// Finalize ends this rank's part in the whole job, as mpi.Comm.Finalize does.
func (t *Topology) Finalize() error { return t.comm.Finalize() }
