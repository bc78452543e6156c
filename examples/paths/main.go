// Paths finds a shortest path from rank 0 to every node of a graph, by Bellman and Ford's
// method. Each rank is one node, and knows only what its neighbours tell it.
//
//	srcprun --topology graph:examples/paths/railway.txt paths
//
// A grid will do too. With no topology the ranks form a ring, so alone it is a single node.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"slices"

	"github.com/srcp/srcp/srcp/mpi"
	"github.com/srcp/srcp/srcp/topo"
)

// A route is the best way from rank 0 that a node knows: its length, and the rank before last.
type route struct{ Hops, Via int }

// unreachable is longer than any path, and leaves room to add one.
const unreachable = math.MaxInt - 1

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("paths: ", err)
	}
}

func run() error {
	t, err := topo.Init(context.Background(), cmp.Or(os.Getenv("SRCP_TOPOLOGY"), "ring:0"), mpi.Config{})
	if err != nil {
		return err
	}
	world, channels := t.Comm(), t.Channels()
	best := route{Hops: unreachable, Via: mpi.NoRank}
	if world.Rank() == 0 {
		best.Hops = 0
	}

	for improved := []bool{true}; improved[0]; {
		offer := []route{{Hops: best.Hops + 1, Via: world.Rank()}}
		offers, err := topo.Exchange(t, slices.Repeat([][]route{offer}, len(channels)))
		if err != nil {
			return err
		}
		improved[0] = false
		for _, r := range slices.Concat(offers...) {
			if r.Hops < best.Hops {
				best, improved[0] = r, true
			}
		}
		// All go round again if any has found a better route.
		if err := mpi.Allreduce(world, improved, improved, mpi.Or); err != nil {
			return err
		}
	}

	routes := make([]route, world.Size())
	if err := mpi.Gather(world, []route{best}, routes, 0); err != nil {
		return err
	}
	if world.Rank() == 0 {
		report(t.Layout(), routes)
	}
	return t.Finalize()
}

func report(layout *topo.Layout, routes []route) {
	for rank, r := range routes {
		if r.Hops == unreachable {
			fmt.Printf("%s: unreachable\n", layout.Name(rank))
			continue
		}
		path := layout.Name(rank)
		for via := r.Via; via != mpi.NoRank; via = routes[via].Via {
			path = layout.Name(via) + " > " + path
		}
		fmt.Printf("%s: %d (%s)\n", layout.Name(rank), r.Hops, path)
	}
}
