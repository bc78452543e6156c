//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/xsk"
)

// floor is a medium with no protocol on it, spinning: what it costs before any
// transport does anything. It survives no loss.
type floor func(local, remote netip.AddrPort) (link, error)

func (open floor) listen(j *job) (func() (link, error), error) {
	l, err := open(j.Server, j.Client)
	return func() (link, error) { return l, nil }, err
}

func (open floor) dial(j *job) (link, error) { return open(j.Client, j.Server) }

func openBareUDP(local, remote netip.AddrPort) (link, error) {
	conn, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(local), net.UDPAddrFromAddrPort(remote))
	if err != nil {
		return nil, err
	}
	return spinOn(conn)
}

const (
	bareHeaders = frame.HeaderLen4 + wire.HeaderSize
	barePayload = 1514 - bareHeaders
	// The sender stays within bareWindow frames of the receiver, which says how far
	// it has got after every bareCredit, unless it has sent since.
	bareWindow, bareCredit = 1024, 256
	bareRelease            = 16
)

// bareXDP cuts each message into frames. Each has an SRCP header, for the sake of
// the XDP program, whose number says how many frames its sender has read.
type bareXDP struct {
	sockets  []*xsk.Socket
	program  *bpf.Program
	template frame.Template
	port     uint16
	// unread is the end of frames, and held counts those that have not been released.
	frames [portswitch.Batch][]byte
	unread [][]byte
	held   int
	// These count frames that have a payload.
	sent, confirmed, read, reported uint32
}

// openBareXDP attaches in the mode that the path xdp would.
func openBareXDP(local, remote netip.AddrPort) (link, error) {
	route, template, err := resolve(local, remote)
	if err != nil {
		return nil, err
	}
	l := &bareXDP{template: template, port: remote.Port()}
	if l.program, err = bpf.Load(1024, portswitch.MaxFrame(netinfo.Link{})); err != nil {
		return nil, err
	}
	modes := portswitch.AttachAuto.Modes(route.Link)
	attached := slices.IndexFunc(modes, func(mode bpf.Mode) bool {
		err = l.program.Attach(route.Link.Index, mode)
		return err == nil
	})
	if err != nil {
		return nil, err
	}
	queues, err := xsk.Queues(route.Link.Name)
	for queue := 0; queue < queues && err == nil; queue++ {
		var socket *xsk.Socket
		if socket, err = xsk.Open(xsk.Config{Interface: route.Link.Index, Queue: queue, ForceCopy: modes[attached] == bpf.Generic}); err == nil {
			l.sockets, err = append(l.sockets, socket), l.program.SetSocket(queue, socket.FD())
		}
	}
	return l, errors.Join(err, l.program.Steer(local))
}

// resolve has the kernel find the next hop, by sending the peer an empty datagram.
func resolve(local, remote netip.AddrPort) (route netinfo.Route, template frame.Template, err error) {
	namespace, err := netinfo.Open()
	if err != nil {
		return route, template, err
	}
	defer namespace.Close()
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(remote))
	if err != nil {
		return route, template, err
	}
	defer conn.Close()
	if route, err = namespace.Route(local.Addr(), remote.Addr()); err != nil {
		return route, template, err
	}
	_, _ = conn.Write(nil)
	for range 1000 {
		var flow frame.Flow
		if flow, err = portswitch.Flow(namespace, route, local.Addr(), remote.Addr()); err == nil {
			flow.SrcPort = local.Port()
			return route, frame.NewTemplate(flow), nil
		}
		time.Sleep(time.Millisecond)
	}
	return route, template, err
}

func (l *bareXDP) send(msg []byte) error {
	for part := range slices.Chunk(msg, barePayload) {
		for l.sent-l.confirmed >= bareWindow {
			if _, err := l.sockets[0].Flush(); err != nil {
				return err
			} else if l.take(nil) > 0 {
				return errors.New("both ends are sending")
			}
		}
		if err := l.queue(part); err != nil {
			return err
		}
		l.sent++
	}
	return l.flush()
}

func (l *bareXDP) queue(payload []byte) (err error) {
	socket := l.sockets[0]
	f := socket.Reserve()
	for ; f == nil && err == nil; f = socket.Reserve() {
		_, err = socket.Flush()
	}
	if err != nil {
		return err
	}
	f = append(f[:bareHeaders], payload...)
	f = f[:max(len(f), bareHeaders+wire.ChecksumSize)]
	header := wire.Header{Length: len(f) - frame.HeaderLen4, Session: wire.SessionID(len(payload)), Number: wire.Low(l.read)}
	header.Put(f[frame.HeaderLen4:])
	l.template.Finish(f, l.port)
	socket.Commit(len(f))
	l.reported = l.read
	return nil
}

func (l *bareXDP) flush() (err error) {
	for pending := true; pending && err == nil; {
		pending, err = l.sockets[0].Flush()
	}
	return err
}

// take looks once for a frame, copies its payload, and returns that payload's size. Like
// SRCP, it takes frames and gives them back in batches.
func (l *bareXDP) take(into []byte) (size int) {
	for i := 0; len(l.unread) == 0 && i < len(l.sockets); i++ {
		l.unread = l.frames[:l.sockets[i].Receive(l.frames[:])]
	}
	if len(l.unread) == 0 {
		return 0
	}
	var header wire.Header
	if f := l.unread[0]; header.Parse(f[frame.HeaderLen4:]) == nil {
		size, l.confirmed = int(header.Session), uint32(header.Number)
		copy(into, f[bareHeaders:][:size])
	}
	if l.unread, l.held = l.unread[1:], l.held+1; len(l.unread) == 0 && l.held >= bareRelease {
		for _, socket := range l.sockets {
			socket.Release()
		}
		l.held = 0
	}
	return size
}

func (l *bareXDP) receive(msg []byte) error {
	for len(msg) > 0 {
		size := l.take(msg)
		if size == 0 {
			continue
		} else if size != min(len(msg), barePayload) {
			return fmt.Errorf("a frame was lost: %w", wrongSize(size, len(msg)))
		}
		msg = msg[size:]
		if l.read++; l.read-l.reported >= bareCredit {
			if err := errors.Join(l.queue(nil), l.flush()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *bareXDP) Close() error {
	err := l.program.Close()
	for _, socket := range l.sockets {
		err = errors.Join(err, socket.Close())
	}
	return err
}
