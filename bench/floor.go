//go:build linux

package main

import (
	"errors"
	"net"
	"net/netip"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/frame"
	"github.com/srcp/srcp/internal/wire"
	"github.com/srcp/srcp/xsk"
)

// floor is a medium with no protocol on it, spinning: what a round trip costs
// before any transport does anything. It survives no loss.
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

// bareXDP puts a fixed SRCP header before each message, for the sake of the XDP
// program, and attaches it as SRCP does on veth.
type bareXDP struct {
	socket   *xsk.Socket
	program  *bpf.Program
	template frame.Template
	port     uint16
	frames   [1][]byte
}

func openBareXDP(local, remote netip.AddrPort) (link, error) {
	eth0, err := net.InterfaceByName("eth0")
	if err != nil {
		return nil, err
	}
	// A pair has only one station to broadcast to.
	flow := frame.Flow{SrcMAC: [6]byte(eth0.HardwareAddr), DstMAC: [6]byte{255, 255, 255, 255, 255, 255}, Src: local.Addr(), Dst: remote.Addr(), SrcPort: local.Port()}
	l := &bareXDP{template: frame.NewTemplate(flow), port: remote.Port()}
	if l.socket, err = xsk.Open(xsk.Config{Interface: eth0.Index, ForceCopy: true}); err != nil {
		return nil, err
	}
	if l.program, err = bpf.Load(1, l.socket.MaxFrame()); err != nil {
		return nil, err
	}
	return l, errors.Join(l.program.SetSocket(0, l.socket.FD()), l.program.Steer(local), l.program.Attach(eth0.Index, bpf.Generic))
}

const bareHeaders = frame.HeaderLen4 + wire.HeaderSize

func (l *bareXDP) send(msg []byte) error {
	f := l.socket.Reserve()
	if f == nil {
		return errors.New("no frame is free")
	}
	f = append(f[:bareHeaders], msg...)
	header := wire.Header{Length: wire.HeaderSize + len(msg)}
	header.Put(f[frame.HeaderLen4:])
	l.template.Finish(f, l.port)
	l.socket.Commit(len(f))
	_, err := l.socket.Flush()
	return err
}

func (l *bareXDP) receive(msg []byte) error {
	for l.socket.Receive(l.frames[:]) == 0 {
	}
	copy(msg, l.frames[0][bareHeaders:])
	l.socket.Release()
	return nil
}

func (l *bareXDP) Close() error { return errors.Join(l.program.Close(), l.socket.Close()) }
