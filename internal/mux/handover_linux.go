//go:build linux && !android && !srcp_portable

package mux

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/medium/udp"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/unixsock"
)

// handover is a closed listener's wait for a successor. Until one asks, its streams keep the
// wildcard socket and the fast path, and cost nothing more.
type handover struct {
	// listener is nil until OfferPort.
	listener *net.UnixListener
	// withdrawn is closed once the port is free anyway.
	withdrawn chan struct{}
	serving   sync.WaitGroup
	// connected receive for the streams once a successor has asked. It belongs to the driver's lock.
	connected map[packet.Addr]*connectedSocket
}

type connectedSocket struct {
	*udp.Socket
	routes int
}

// OfferPort lets a successor bind the Mux's port. When one asks, another goroutine does
// the work through owner.
func (m *Mux) OfferPort(owner Owner) {
	h := &m.handover
	name, err := m.own.socket.OfferName()
	if err == nil {
		err = m.table.InNamespace(func() (err error) {
			h.listener, err = net.ListenUnix("unix", name)
			return err
		})
	}
	if err != nil {
		m.warnOfPort(err)
		return
	}
	h.withdrawn = make(chan struct{})
	h.serving.Go(func() {
		for {
			successor, err := h.listener.AcceptUnix()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(unixsock.AcceptPause)
			default:
				m.serveSuccessor(successor, owner)
			}
		}
	})
}

// serveSuccessor shares the port only until the successor hangs up, because whoever binds
// it meanwhile could also connect to our peers, and so take their packets.
func (m *Mux) serveSuccessor(successor *net.UnixConn, owner Owner) {
	defer successor.Close()
	if !unixsock.IsOurUser(successor) {
		return
	}
	if !owner(m.handOver) {
		<-m.handover.withdrawn
		return
	}
	if m.group.Load() != nil {
		m.table.HandOver()
	}
	_ = successor.SetDeadline(time.Now().Add(udp.HandoverTimeout))
	_, _ = successor.Write([]byte{0})
	_, _ = successor.Read(make([]byte, 1))
	owner(func([]packet.Addr) { m.sharePort(false) })
}

func (m *Mux) sharePort(share bool) {
	m.own.socket.SharePort(share)
	for _, s := range m.handover.connected {
		s.SharePort(share)
	}
}

// withdraw follows the closing of the port.
func (h *handover) withdraw() {
	if h.listener != nil {
		close(h.withdrawn)
		_ = h.listener.Close()
		h.serving.Wait()
	}
}

func (m *Mux) warnOfPort(err error) {
	m.config.Logger.Warn("srcp: the port stays bound until its streams have ended", "address", m.own.Addr(), "error", err)
}

// handOver gives each of the Routes to addrs a connected socket, which the kernel prefers
// to a successor's, and stops receiving anything else. The Mux's own socket still sends.
func (m *Mux) handOver(addrs []packet.Addr) {
	if m.sharePort(true); m.group.Load() != nil {
		return
	}
	group, err := udp.NewGroup()
	if err != nil {
		m.warnOfPort(err)
		return
	}
	m.handover.connected = map[packet.Addr]*connectedSocket{}
	err = m.table.InNamespace(func() error {
		for _, addr := range addrs {
			if err := m.connect(group, addr); err != nil {
				return fmt.Errorf("opening a socket for %v: %w", addr.Remote, err)
			}
		}
		if err := m.poller.AddSet(group.FD()); err != nil {
			return err
		}
		return m.own.socket.StopReceiving(addrs)
	})
	if err != nil {
		m.handover.connected = nil
		m.sharePort(false)
		m.poller.RemoveSet(group.FD())
		group.Close()
		m.warnOfPort(err)
		return
	}
	m.group.Store(group)
}

func (m *Mux) connect(group *udp.Group, addr packet.Addr) error {
	if s := m.handover.connected[addr]; s != nil {
		s.routes++
		return nil
	}
	// A stream that has lost its address or its route must not keep the port from a successor.
	s, err := udp.Connected(addr)
	if s != nil {
		if err = group.Add(s); err == nil {
			m.handover.connected[addr] = &connectedSocket{s, 1}
		}
	}
	return err
}

func (m *Mux) releaseConnected(addr packet.Addr) {
	if s := m.handover.connected[addr]; s != nil {
		if s.routes--; s.routes == 0 {
			delete(m.handover.connected, addr)
			m.group.Load().Remove(s.Socket)
		}
	}
}
