//go:build !android && !srcp_portable

package mux

import (
	"log/slog"
	"net"
	"sync"
	"testing"

	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route"
)

// counter is a Handler that counts datagrams.
type counter struct{ delivered int }

func (c *counter) Deliver(datagrams []packet.In) { c.delivered += len(datagrams) }
func (*counter) Report(*packet.Fault)            {}
func (*counter) Rerouted()                       {}

func open(t *testing.T, dialling bool) (*Mux, *counter) {
	config := route.Config{Mode: route.UDP, Logger: slog.New(slog.DiscardHandler)}
	m, err := Open(Config{Config: config, Network: "udp4", Address: "127.0.0.1:0", Dialling: dialling, Lock: new(sync.Mutex)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	c := new(counter)
	m.Start(c)
	return m, c
}

func TestOnlySendersToOneSocketShareItsBuffer(t *testing.T) {
	for dialling, divisor := range map[bool]int{true: 1, false: 8} {
		if m, _ := open(t, dialling); m.Capacity(8) != m.Capacity(1)/divisor {
			t.Errorf("dialling is %v, and 8 senders get %d each of %d", dialling, m.Capacity(8), m.Capacity(1))
		}
	}
}

func TestADrainEmptiesEveryDialledSocket(t *testing.T) {
	const sockets, each = 200, 50
	m, c := open(t, true)
	for range sockets {
		p, err := Bind(m.config, true)
		if err == nil {
			err = m.AddPort(p)
		}
		if err != nil {
			t.Fatal(err)
		}
		conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(p.Addr()))
		for i := 0; i < each && err == nil; i++ {
			_, err = conn.Write(make([]byte, 1200))
		}
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.Close()
	}
	for done := m.Drain(true); !done; {
		done = m.Drain(false)
	}
	if c.delivered != sockets*each {
		t.Errorf("it delivered %d datagrams of %d", c.delivered, sockets*each)
	}
}
