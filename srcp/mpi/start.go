package mpi

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/parallel/launcher"
	"github.com/srcp/srcp/internal/parallel/rendezvous"
	"github.com/srcp/srcp/srcp"
)

// Init joins the job, and returns the communicator of all its ranks once all have
// joined. Ranks may start in any order; if some do not, the error lists them. Once Init has
// returned, ctx has no effect.
//
// Every rank must call Finalize before it exits.
func Init(ctx context.Context, config Config) (*Comm, error) {
	world, err := start(ctx, &config)
	if _, named := errors.AsType[*RankError](err); err != nil && !named {
		return nil, fmt.Errorf("mpi: %w", err)
	}
	return world, err
}

func start(ctx context.Context, config *Config) (*Comm, error) {
	place, err := config.place()
	if err != nil {
		return nil, err
	}
	deadline, err := config.deadline(ctx)
	if err != nil {
		return nil, err
	}
	server := rendezvous.Address{Host: "127.0.0.1"}
	if place.Size > 1 {
		if server.Host, server.Port, err = launcher.SplitServer(place.Server); err != nil {
			return nil, err
		}
	} else if config.Network.IPVersion == 6 {
		server.Host = "::1"
	}
	endpoint, err := srcp.Listen(server.Bind(0), config.network(place.Size))
	if err != nil {
		return nil, err
	}
	wiring := rendezvous.Wiring{Ranks: []netip.AddrPort{endpoint.AddrPort()}, Hosts: []int{0}}
	me := rendezvous.Member{Job: place.Job, Rank: place.Rank, Size: place.Size, Topology: config.Topology, Port: endpoint.AddrPort().Port()}
	if place.Size > 1 {
		if wiring, err = join(ctx, server, !place.Served && place.Rank == 0, me, deadline, config.Network); err != nil {
			_ = endpoint.Close()
			return nil, err
		}
	}
	world := &Comm{job: newJob(endpoint, place.Rank, wiring, &config.Network), rank: place.Rank, members: make([]int, place.Size)}
	for rank := range world.members {
		world.members[rank] = rank
	}
	if place.Served && place.Size > 1 {
		world.job.reportAbort = func() { rendezvous.ReportAbort(server, me, config.Network) }
	}
	if err := world.job.assemble(ctx); err != nil {
		return nil, err
	}
	return world, nil
}

func join(ctx context.Context, address rendezvous.Address, serve bool, me rendezvous.Member, deadline time.Time, network srcp.Config) (_ rendezvous.Wiring, err error) {
	if serve {
		server, listenErr := rendezvous.Listen(address.Bind(address.Port), me.Job, me.Size, network)
		if listenErr != nil {
			return rendezvous.Wiring{}, fmt.Errorf("rank 0 cannot run the job's server: %w; set another port in %s", listenErr, launcher.ServerVariable)
		}
		defer func() {
			if err != nil && ctx.Err() == nil && time.Now().Before(deadline) {
				server.Linger()
			}
			server.Close()
		}()
	}
	return rendezvous.Join(ctx, address, me, deadline, network)
}
