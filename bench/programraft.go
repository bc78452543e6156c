//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/raft"
)

// raftPool is the idle streams kept for each peer, and raftTimeout limits every wait.
const raftPool, raftTimeout = 3, 10 * time.Second

// raftStreams is a raft.StreamLayer.
type raftStreams struct {
	net.Listener
	node *node
}

func (s raftStreams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.node.dialStream(ctx, string(address))
}

// echoMachine is a raft.FSM whose result is the entry itself.
type echoMachine struct{}

func (echoMachine) Apply(entry *raft.Log) any           { return entry.Data }
func (echoMachine) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (echoMachine) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }

func raftMember(address netip.AddrPort) raft.Server {
	return raft.Server{ID: raft.ServerID(address.String()), Address: raft.ServerAddress(address.String())}
}

func (n *node) startRaft(address netip.AddrPort, config *raft.Config) (*raft.Raft, error) {
	l, err := n.listenStream(address)
	if err != nil {
		return nil, err
	}
	// Followers would log the leader's exit as an error.
	config.LocalID, config.LogOutput = raftMember(address).ID, io.Discard
	transport := raft.NewNetworkTransport(raftStreams{l, n}, raftPool, raftTimeout, io.Discard)
	store := raft.NewInmemStore()
	return raft.NewRaft(config, echoMachine{}, store, store, raft.NewInmemSnapshotStore(), transport)
}

// followRaft knows no members until the leader calls, so it cannot win the first election.
func followRaft(n *node) error {
	_, err := n.startRaft(n.Server, raft.DefaultConfig())
	return err
}

func leadRaft(n *node) (newCaller, error) {
	// Shortening the timeout makes a node stand for election at once, which saves a
	// second or two. So it starts with a long one, and then takes the default.
	config := raft.DefaultConfig()
	usual := config.HeartbeatTimeout
	config.HeartbeatTimeout, config.ElectionTimeout = 2*usual, 2*usual
	leader, err := n.startRaft(n.Client, config)
	if err != nil {
		return nil, err
	}
	members := []raft.Server{raftMember(n.Client)}
	for _, server := range n.Servers {
		members = append(members, raftMember(server.Address))
	}
	if err := leader.BootstrapCluster(raft.Configuration{Servers: members}).Error(); err != nil {
		return nil, err
	}
	timeouts := leader.ReloadableConfig()
	timeouts.HeartbeatTimeout, timeouts.ElectionTimeout = usual, usual
	if err := leader.ReloadConfig(timeouts); err != nil {
		return nil, err
	}
	select {
	case <-leader.LeaderCh():
	case <-time.After(raftTimeout):
		return nil, errors.New("the writer's node was not elected")
	}
	apply := func(request message) ([]byte, error) {
		// The log keeps the entry's bytes.
		applied := leader.Apply(bytes.Clone(request), raftTimeout)
		if err := applied.Error(); err != nil {
			return nil, err
		}
		reply, _ := applied.Response().([]byte)
		return reply, nil
	}
	return func() (call, error) { return apply, nil }, nil
}
