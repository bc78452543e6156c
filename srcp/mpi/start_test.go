package mpi_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/mpi"
)

// counted joins a job, and checks that all its ranks take part.
func counted(ctx context.Context, config mpi.Config) error {
	world, err := mpi.Init(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(count(world), world.Finalize())
}

func count(world *mpi.Comm) error {
	sum := []int{world.Rank() + 1}
	return errors.Join(mpi.Allreduce(world, sum, sum, mpi.Sum), equal("the sum", sum[0], world.Size()*(world.Size()+1)/2))
}

func TestRankZeroMayStartLast(t *testing.T) {
	must(t, testjob.Each(t, testjob.Configs(t, 3), func(config mpi.Config) error {
		time.Sleep(time.Duration(2-config.Rank) * 100 * time.Millisecond)
		return counted(t.Context(), config)
	})...)
}

func TestATimeoutListsTheMissing(t *testing.T) {
	t.Parallel()
	all := testjob.Configs(t, 8)
	// One rank's timeout, or its context's, counts for all.
	all[3].StartTimeout = time.Second
	for _, err := range testjob.Each(t, []mpi.Config{all[0], all[3], all[1]}, func(c mpi.Config) error { return counted(t.Context(), c) }) {
		must(t, fails(err, nil, "timed out waiting for ranks 2, 4-7 of 8"))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	must(t, fails(counted(ctx, testjob.Configs(t, 2)[0]), nil, "waiting for rank 1 of 2"))
	must(t, fails(counted(t.Context(), all[3]), nil, "waiting for rank 0", all[3].Server))
}

func TestCancellingInit(t *testing.T) {
	for _, rank := range []int{0, 1} {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(50*time.Millisecond, cancel)
		must(t, fails(counted(ctx, testjob.Configs(t, 2)[rank]), context.Canceled))
	}
}

func TestRanksThatDisagreeDoNotStart(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*mpi.Config){
		"rank 2 expects 4 ranks, but the job has 3": func(c *mpi.Config) { c.Size = 4 },
		`"ring:3"`: func(c *mpi.Config) { c.Topology = "ring:3" },
	} {
		configs := testjob.Configs(t, 3)
		spoil(&configs[2])
		for _, err := range testjob.Each(t, configs, func(c mpi.Config) error { return counted(t.Context(), c) }) {
			must(t, fails(err, nil, want))
		}
	}
	configs := testjob.Configs(t, 3)
	configs[2].Rank = 1
	for _, err := range testjob.Each(t, configs, func(c mpi.Config) error { return counted(t.Context(), c) }) {
		must(t, fails(err, nil, "two processes are rank 1"))
	}
}

func TestStrangersAreKeptOutAndSpoilNothing(t *testing.T) {
	configs, key := testjob.Configs(t, 2), srcp.NewKey()
	configs[0].Network.Key, configs[1].Network.Key = key, key
	must(t, testjob.Each(t, configs, func(config mpi.Config) (err error) {
		if config.Rank == 1 {
			wrongKey, noKey, otherJob := config, config, config
			wrongKey.Network.Key, noKey.Network.Key, otherJob.Job = srcp.NewKey(), nil, "other"
			err = errors.Join(fails(counted(t.Context(), wrongKey), srcp.ErrKey, "SRCP_KEY_FILE"), fails(counted(t.Context(), noKey), srcp.ErrKey),
				fails(counted(t.Context(), otherJob), nil, "another job"))
		}
		return errors.Join(err, counted(t.Context(), config))
	})...)
}

func TestAStrangerWhoStopsInMidMessageHoldsUpNobody(t *testing.T) {
	const size = 1 << 20
	configs := testjob.Configs(t, 2)
	configs[0].Network.MaxMemory, configs[0].Network.PeerTimeout = 1, time.Hour
	// It freezes beyond its first window, so rank 0 has seen the message's length.
	frozen, thaw := make(chan struct{}), make(chan struct{})
	var seen atomic.Int64
	freeze := sync.OnceFunc(func() { close(frozen) })
	stranger, err := srcp.Listen("127.0.0.1:0", srcp.Config{Tap: func(p srcp.Packet) {
		if seen.Add(int64(len(p.Data))) > size/8 {
			freeze()
			<-thaw
		}
	}})
	must(t, err)
	defer stranger.Close()
	defer close(thaw)
	must(t, testjob.Each(t, configs, func(config mpi.Config) error {
		c, err := mpi.Init(t.Context(), config)
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			return errors.Join(expect(c, noise(1, size), 1, 0), c.Finalize())
		}
		peers := c.Stats().Peers
		other := peers[0].Peer
		go func() {
			defer freeze()
			_ = errors.Join(stranger.SendTo(noise(0, size), other), stranger.Flush(t.Context()))
		}()
		<-frozen
		return errors.Join(mpi.Send(c, noise(1, size), 0, 0), c.Finalize())
	})...)
}

func TestAProgramAloneIsAJobOfOne(t *testing.T) {
	world, err := mpi.Init(t.Context(), mpi.Config{})
	must(t, err)
	must(t, equal("the size", world.Size(), 1), mpi.Send(world, noise(0, small), 0, 0), expect(world, noise(0, small), 0, 0), world.Finalize())
}

func TestBadSettingsNameTheRemedy(t *testing.T) {
	taken, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	for want, config := range map[string]mpi.Config{
		"set SRCP_SERVER":      {Size: 2},
		"from 1 to 4096":       {Size: 5000},
		"Rank below it":        {Rank: 2, Size: 2},
		"HOST or HOST:PORT":    {Size: 2, Server: "127.0.0.1:http"},
		"set another port":     {Size: 2, Server: taken.LocalAddr().String()},
		"must not be negative": {StartTimeout: -1},
	} {
		must(t, fails(counted(t.Context(), config), nil, want))
	}
	t.Setenv("SRCP_START_TIMEOUT", "60")
	must(t, fails(counted(t.Context(), mpi.Config{}), nil, "SRCP_START_TIMEOUT", "unit"))
}
