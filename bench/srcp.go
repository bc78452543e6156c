//go:build linux

package main

import (
	"fmt"
	"net/netip"

	"github.com/srcp/srcp/srcp"
)

type srcpContender srcp.Config

func (c srcpContender) listen(j *job) (func() (link, error), error) {
	c.Path = j.path(c.Path)
	ep, err := srcp.Listen(j.Server.String(), srcp.Config(c))
	return func() (link, error) { return &srcpLink{Endpoint: ep, path: c.Path}, nil }, err
}

func (c srcpContender) dial(j *job) (link, error) {
	ep, err := srcp.Listen(":0", srcp.Config(c))
	return &srcpLink{Endpoint: ep, path: c.Path, peer: j.Server}, err
}

// path stands AF_XDP in for a daemon that this host does not have. Two cores are
// too few for a daemon at each end.
func (j *job) path(p srcp.Path) srcp.Path {
	if p == srcp.PathDaemon && j.Daemon == "" {
		return srcp.PathXDP
	}
	return p
}

type srcpLink struct {
	*srcp.Endpoint
	path srcp.Path
	peer netip.AddrPort
}

func (l *srcpLink) send(msg []byte) error { return l.SendTo(msg, l.peer) }

func (l *srcpLink) receive(msg []byte) (err error) {
	var n int
	if n, l.peer, err = l.RecvFrom(msg); err == nil && n != len(msg) {
		err = fmt.Errorf("a message of %d bytes arrived, not %d", n, len(msg))
	}
	return err
}

// Close fails if the figures were not for the path that they are filed under.
func (l *srcpLink) Close() error {
	stats := l.Stats()
	if used := stats.XDP.PacketsSent+stats.Daemon.PacketsSent > 0; used != (l.path != srcp.PathUDP) {
		return fmt.Errorf("the path was %s: %s", stats.Path, stats.Reason)
	}
	return l.Endpoint.Close()
}
