//go:build linux

package main

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/srcp/srcp/srcp"
)

// These are the shares of the client's packets, sent and received, on each path.
const udpFigure, xdpFigure, daemonFigure, shmFigure = "% udp", "% xdp", "% daemon", "% shm"

// batchBytes is the size of a batchLink's buffers.
const batchBytes = 32 << 10

type srcpContender struct {
	path srcp.Path
	key  srcp.Key
	tls  bool
	// batch uses SendBatch and RecvBatch.
	batch bool
}

func (c srcpContender) config(j *job) srcp.Config {
	config := srcp.Config{Path: j.path(c.path), Key: c.key}
	if c.tls {
		config.TLS = mutualTLS()
	}
	return config
}

func (c srcpContender) listen(j *job) (func() (link, error), error) {
	l, err := c.open(j, j.Server.String(), netip.AddrPort{})
	return func() (link, error) { return l, nil }, err
}

func (c srcpContender) dial(j *job) (link, error) { return c.open(j, ":0", j.Server) }

func (c srcpContender) open(j *job, address string, peer netip.AddrPort) (link, error) {
	ep, err := srcp.Listen(address, c.config(j))
	l := &srcpLink{Endpoint: ep, path: c.path, peer: peer, length: j.Duration}
	if c.batch {
		return newBatchLink(l), err
	}
	return l, err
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
	// length is that of the measurement.
	length time.Duration
}

func (l *srcpLink) send(msg []byte) error { return l.SendTo(msg, l.peer) }

func (l *srcpLink) receive(msg []byte) (err error) {
	var n int
	if n, l.peer, err = l.RecvFrom(msg); err == nil && n != len(msg) {
		err = wrongSize(n, len(msg))
	}
	return err
}

func wrongSize(got, want int) error {
	return fmt.Errorf("a message of %d bytes arrived, not %d", got, want)
}

func (l *srcpLink) figures() figures { return pathShares(l.Stats()) }

func pathShares(stats srcp.Stats) figures {
	packets := func(t srcp.Traffic) float64 { return float64(t.PacketsSent + t.PacketsReceived) }
	all := (packets(stats.UDP) + packets(stats.XDP) + packets(stats.Daemon) + packets(stats.SHM)) / 100
	if stats.SHM.PacketsSent > 0 {
		return figures{udpFigure: packets(stats.UDP) / all, shmFigure: packets(stats.SHM) / all}
	}
	return figures{udpFigure: packets(stats.UDP) / all, xdpFigure: packets(stats.XDP) / all, daemonFigure: packets(stats.Daemon) / all}
}

// checkPath fails if the figures were not for the path that they are filed under. On auto no
// call waits for AF_XDP, so a run that only shows that a contender works may end before that is set up.
func checkPath(stats srcp.Stats, path srcp.Path, length time.Duration) error {
	if path == srcp.PathAuto && length < shortestWarmRun {
		return nil
	}
	if used := stats.XDP.PacketsSent+stats.Daemon.PacketsSent+stats.SHM.PacketsSent > 0; used != (path != srcp.PathUDP) {
		return fmt.Errorf("the path was %s: %s", stats.Path, stats.Reason)
	}
	return nil
}

func (l *srcpLink) Close() error {
	if err := checkPath(l.Stats(), l.path, l.length); err != nil {
		return err
	}
	return l.Endpoint.Close()
}

// batchLink does for the batch calls what bufio does for a stream. So it too
// copies each message once more in each direction.
type batchLink struct {
	*srcpLink
	outBytes, inBytes []byte
	out               [][]byte
	// unread is the end of in.
	in, unread []srcp.Message
}

func newBatchLink(l *srcpLink) *batchLink {
	return &batchLink{srcpLink: l, outBytes: make([]byte, 0, batchBytes), inBytes: make([]byte, batchBytes), in: make([]srcp.Message, batchBytes/messages.size)}
}

func (l *batchLink) send(msg []byte) error {
	if len(l.outBytes)+len(msg) > cap(l.outBytes) {
		if err := l.flush(); err != nil {
			return err
		}
	}
	l.outBytes = append(l.outBytes, msg...)
	l.out = append(l.out, l.outBytes[len(l.outBytes)-len(msg):])
	return nil
}

func (l *batchLink) flush() error {
	_, err := l.SendBatch(context.Background(), l.out, l.peer)
	l.out, l.outBytes = l.out[:0], l.outBytes[:0]
	return err
}

func (l *batchLink) receive(msg []byte) error {
	if len(l.unread) == 0 {
		n, err := l.RecvBatch(context.Background(), l.inBytes, l.in)
		if err != nil {
			return err
		}
		l.unread, l.peer = l.in[:n], l.in[0].From
	}
	got := l.unread[0].Data
	if l.unread = l.unread[1:]; len(got) != len(msg) {
		return wrongSize(len(got), len(msg))
	}
	copy(msg, got)
	return nil
}
