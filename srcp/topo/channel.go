package topo

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/srcp/srcp/srcp/mpi"
)

// Channel leads to one neighbour, and back. What a rank sends east, its neighbour receives from
// the west, in order, even where a short ring makes east and west the same rank. On a channel
// that leads off an edge, sending and receiving succeed at once, and do nothing.
type Channel struct {
	comm *mpi.Comm
	rank int
	name string
	// out and in number the directions in which messages leave and arrive.
	out, in int
}

// A use keeps apart the messages of calls that share a direction.
type use int

const (
	forSend use = iota
	forExchange
	forShift
	uses
)

func (u use) tag(direction int) int { return direction*int(uses) + int(u) }

// compass has the usual names of directions, by number of dimensions.
var compass = map[int]map[string]string{
	1: {"left": "0-", "right": "0+"},
	2: {"north": "0-", "south": "0+", "west": "1-", "east": "1+"},
}

var directionName = regexp.MustCompile(`^(\d{1,9})([-+])(\d{0,9})$`)

// Rank returns the rank at the other end, or mpi.NoRank if the channel leads off an edge.
func (c Channel) Rank() int { return c.rank }

// Name returns the name by which Topology.Channel finds the channel: the neighbour's in a
// graph, and one such as "1-" in a grid.
func (c Channel) Name() string { return c.name }

// Along returns the channel to the rank that lies step places along an axis of a grid. Step is
// -1 or +1, or in an array any number but 0.
func (t *Topology) Along(axis, step int) (Channel, error) {
	if err := t.checkAxis(axis); err != nil {
		return Channel{}, err
	}
	if step == 0 || t.layout.spec.kind != array && step != -1 && step != +1 {
		return Channel{}, fmt.Errorf("%v has no channel with a step of %d: use -1 or +1, or Shift", t.layout, step)
	}
	return t.gridChannel(axis, step), nil
}

// Channel returns a channel by its name. In a graph that is the neighbour's Name. In a grid it is
// the axis and the step, as in "0-", "1+" and an array's "1+3". One dimension also has "left"
// (0-) and "right" (0+), and two have "north" (0-), "south" (0+), "west" (1-) and "east" (1+).
func (t *Topology) Channel(name string) (Channel, error) {
	if t.layout.spec.kind == graph {
		var names []string
		for _, c := range t.channels {
			if c.name == name {
				return c, nil
			}
			names = append(names, c.name)
		}
		return Channel{}, fmt.Errorf("node %q has no neighbour %q: it has [%.200s]", t.layout.Name(t.comm.Rank()), name, strings.Join(names, ", "))
	}
	if direction, usual := compass[len(t.axes)][name]; usual {
		name = direction
	}
	parts := directionName.FindStringSubmatch(name)
	if parts == nil {
		return Channel{}, fmt.Errorf(`%v has no channel %q: give an axis and a sign, as in "0+"; left or right in one dimension; or north, south, west or east in two`, t.layout, name)
	}
	if parts[3] == "" {
		parts[3] = "1"
	}
	// The pattern admits only numbers that fit.
	axis, _ := strconv.Atoi(parts[1])
	step, _ := strconv.Atoi(parts[2] + parts[3])
	return t.Along(axis, step)
}

func (t *Topology) checkAxis(axis int) error {
	if !t.layout.hasAxis(axis) {
		return fmt.Errorf("%v has no axis %d: it has %d, numbered from 0", t.layout, axis, len(t.axes))
	}
	return nil
}

func (t *Topology) gridChannel(axis, step int) Channel {
	c := Channel{comm: t.private, rank: t.layout.move(t.comm.Rank(), axis, step), out: 2 * axis, in: 2*axis + 1}
	if step > 0 {
		c.out, c.in = c.in, c.out
	}
	if c.name = fmt.Sprintf("%d%+d", axis, step); step == -1 || step == +1 {
		c.name = strings.TrimSuffix(c.name, "1")
	}
	return c
}

// Send sends data to a neighbour. Like mpi.Send, it may wait until the receive has started.
func Send[T any](c Channel, data []T) error {
	return mpi.Send(c.comm, data, c.rank, forSend.tag(c.out))
}

// Recv waits for a message from a neighbour, as mpi.Recv does. The Status's Tag means nothing.
func Recv[T any](c Channel, buf []T) (mpi.Status, error) {
	return mpi.Recv(c.comm, buf, c.rank, forSend.tag(c.in))
}

// Isend starts a Send, and never waits.
func Isend[T any](c Channel, data []T) *mpi.Request {
	return mpi.Isend(c.comm, data, c.rank, forSend.tag(c.out))
}

// Irecv starts a Recv, and never waits.
func Irecv[T any](c Channel, buf []T) *mpi.Request {
	return mpi.Irecv(c.comm, buf, c.rank, forSend.tag(c.in))
}
