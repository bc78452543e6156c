// Package mux is the data plane. It joins UDP sockets and whatever faster media package
// route finds into one packet.Network for an engine, and one Poller for its driver.
//
// A Mux has one socket for an endpoint or a listener, or one for each dialled stream. Its
// methods are in three groups:
//
//   - Sending: those of packet.Network and its Routes, with Watch, Unwatch, Doze,
//     SetAlarm, Observe, AddPort and OfferPort. They need the driver's lock.
//   - Receiving: Poll and Drain, for one goroutine at a time, without that lock.
//   - The rest, at any time, without that lock.
package mux

import (
	"sync"

	"github.com/srcp/srcp/internal/medium"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route"
)

// Config is a Mux's settings.
type Config struct {
	route.Config
	// Network and Address are those of net.ListenPacket. For dialled streams Address may be empty.
	Network, Address string
	// Dialling gives each stream a socket of its own.
	Dialling bool
	// Lock is the driver's.
	Lock sync.Locker
}

// socketShare is each sender's part of a socket's receive buffer. A dialled stream has its own.
func (c *Config) socketShare(capacity, senders int) int {
	if c.Dialling {
		return capacity
	}
	return capacity / senders
}

// Handler is the driver.
type Handler interface {
	medium.Handler
	// Rerouted follows a Route call that failed with packet.ErrPending.
	Rerouted()
}

// Owner calls f under the driver's lock, with the addresses of the open Routes. If the Mux
// is about to be closed, it reports false instead.
type Owner func(f func(routes []packet.Addr)) bool
