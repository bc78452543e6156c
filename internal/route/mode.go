package route

import (
	"log/slog"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
)

// Mode is the user's choice of path.
type Mode uint8

// The modes. Package srcp documents them.
const (
	Auto Mode = iota
	XDP
	Daemon
	UDP
)

// Demanded reports whether it is an error to go without a fast path.
func (m Mode) Demanded() bool { return m == XDP || m == Daemon }

// UDPRequested is the reason for every route in the mode UDP.
const UDPRequested = "UDP was asked for"

// Config is the user's choices.
type Config struct {
	Mode Mode
	// Interface is empty to choose one from the address or the first peer.
	Interface string
	Attach    portswitch.Attach
	// BusyPoll is zero, or the time for SO_BUSY_POLL.
	BusyPoll time.Duration
	// Daemon is the path of srcpd's socket.
	Daemon string
	Logger *slog.Logger
}

// Log tells the user of a route.
func (c *Config) Log(peer netip.Addr, info *packet.RouteInfo) {
	c.Logger.Info("srcp path", "peer", peer, "path", info.Medium.String(), "reason", info.Reason)
}

// LookingUp is the reason for a route whose medium is yet to be chosen.
const LookingUp = "the route is being looked up"

// OnThisHost is the reason for a peer that shared memory may come to serve.
const OnThisHost = "the peer is on this host"
