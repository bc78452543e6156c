package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/mpi"
)

func TestSessionsOpenWhenFirstUsed(t *testing.T) {
	const size = 24
	testjob.Run(t, size, func(c *mpi.Comm) error {
		// Neither receiver names the sender, so each link opens for the send alone.
		var err error
		if to, sends := map[int]int{7: 23, 21: 5}[c.Rank()]; sends {
			err = mpi.Send(c, noise(0, small), to, 0)
		}
		for found := c.Rank() != 23 && c.Rank() != 5; !found && err == nil; time.Sleep(time.Millisecond) {
			if _, found, err = c.Iprobe(mpi.AnySource, 0); found {
				err = expect(c, noise(0, small), mpi.AnySource, 0)
			}
		}
		ends := []int{len(c.Stats().Peers)}
		// The tree, those two, and what the Allreduce has opened so far at this rank.
		const most = 5 + 1 + 5
		if ends[0] > most {
			err = errors.Join(err, fmt.Errorf("it has %d sessions", ends[0]))
		}
		return errors.Join(err, mpi.Allreduce(c, ends, ends, mpi.Sum))
	})
}

func TestRanksWithoutALinkLearnOfEachOthersFinalize(t *testing.T) {
	testjob.Run(t, 8, func(c *mpi.Comm) error {
		switch c.Rank() {
		case 3:
			return errors.Join(blames(expect(c, nil, 7, 0), mpi.ErrFinalized, 7), blames(onlyError(c.Probe(1, 0)), mpi.ErrFinalized, 1))
		case 5:
			return fails(expect(c, nil, mpi.AnySource, 0), mpi.ErrFinalized, "every other")
		}
		return nil
	})
}

func TestAMessageThatOpensALinkDuringFinalizeIsNotLostInSilence(t *testing.T) {
	for range 10 {
		unfinished(t, 8, func(c *mpi.Comm) error {
			if c.Rank() == 3 {
				mpi.Isend(c, []int{1}, 7, 4)
			} else if c.Rank() == 7 {
				return fails(c.Finalize(), nil, "never received", "rank 3 with tag 4")
			}
			return c.Finalize()
		})
	}
}

func TestARankOfProtocolOneIsRefused(t *testing.T) {
	configs := testjob.Configs(t, 2)
	must(t, testjob.Each(t, configs, func(config mpi.Config) error {
		if config.Rank == 0 {
			return counted(t.Context(), config)
		}
		var reply string
		for start := time.Now(); reply == "" && time.Since(start) < time.Minute; time.Sleep(10 * time.Millisecond) {
			reply = askServer(t, config.Server, `{"version":1,"job":"","rank":1,"size":2,"topology":"","port":1,"byte_order":"0100","patience_ns":1000000000}`)
		}
		return errors.Join(fails(errors.New(reply), nil, `"refusal"`, "version 2", "one release"), counted(t.Context(), config))
	})...)
}

// askServer returns the reply, or nothing if the server is not there yet.
func askServer(t *testing.T, server, request string) string {
	addrs, err := srcp.Resolve(t.Context(), server, srcp.Config{})
	if err != nil {
		return err.Error()
	}
	endpoint, err := srcp.Listen("127.0.0.1:0", srcp.Config{Path: srcp.PathUDP})
	if err != nil {
		return err.Error()
	}
	defer endpoint.Close()
	if endpoint.SendTo([]byte(request), addrs[0]) != nil || endpoint.Flush(t.Context()) != nil {
		return ""
	}
	m, _ := endpoint.Recv(t.Context(), make([]byte, 1024))
	return string(m.Data)
}

func TestAnEndpointThatNeverAnswersTheHelloIsGivenUp(t *testing.T) {
	t.Parallel()
	listen := func() *srcp.Endpoint {
		endpoint, err := srcp.Listen("127.0.0.1:0", srcp.Config{Path: srcp.PathUDP})
		must(t, err)
		t.Cleanup(func() { _ = endpoint.Close() })
		return endpoint
	}
	// The server gives the address of an endpoint that accepts sessions, and never reads, as rank 0's.
	server, silent := listen(), listen()
	go func() {
		for {
			m, err := server.Recv(t.Context(), make([]byte, 1024))
			if err != nil {
				return
			} else if len(m.Data) > 0 {
				_ = server.SendTo(fmt.Appendf(nil, `{"token":"t","ranks":["%v","%[1]v"],"hosts":[0,0]}`, silent.AddrPort()), m.From)
			}
		}
	}()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	config := mpi.Config{Rank: 1, Size: 2, Server: server.AddrPort().String(), Network: srcp.Config{Path: srcp.PathUDP, PeerTimeout: 3 * time.Second}}
	must(t, blames(counted(ctx, config), mpi.ErrDied, 0, silent.AddrPort().String()))
}

// A rank reads nothing while the op of an Iallreduce runs, so it leaves a hello unanswered.
func TestABusyRankAtAKnownAddressIsNotGivenUp(t *testing.T) {
	t.Parallel()
	const peerTimeout, slow, sender = 3 * time.Second, 1, 2
	busy := make(chan struct{})
	stall := sync.OnceFunc(func() {
		close(busy)
		time.Sleep(peerTimeout + time.Second)
	})
	must(t, testjob.Each(t, testjob.Configs(t, 4), func(config mpi.Config) error {
		config.Network.PeerTimeout = peerTimeout
		c, err := mpi.Init(t.Context(), config)
		if err != nil {
			return err
		}
		sum := []int{1}
		reducing := mpi.Iallreduce(c, sum, sum, func(a, b int) int {
			if config.Rank == slow {
				stall()
			}
			return a + b
		})
		// Neither the tree nor the Iallreduce links these two.
		switch config.Rank {
		case sender:
			<-busy
			err = mpi.Send(c, noise(0, small), slow, 0)
		case slow:
			err = expect(c, noise(0, small), mpi.AnySource, 0)
		}
		return errors.Join(err, onlyError(reducing.Wait()), c.Finalize())
	})...)
}
