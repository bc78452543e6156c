package srcp

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/route"
)

// Path is a way for packets to leave and reach this process. All share one wire
// format, so each side chooses for itself.
type Path string

const (
	// PathAuto uses srcpd if it answers, else AF_XDP if permitted, and the UDP
	// socket where neither is possible or faster. Attaching to a network card affects
	// the host's other traffic, so it does that only if Interface or Attach is set.
	// With a busy peer on this host it shares memory. It never fails for want of
	// a fast path; Stats says why it fell back.
	PathAuto Path = "auto"
	// PathXDP sends by AF_XDP every packet that can go that way. If AF_XDP cannot
	// be set up, the error matches ErrNoPath and names the remedy.
	PathXDP Path = "xdp"
	// PathDaemon is like PathXDP, but through srcpd, and needs no privileges. The
	// daemon's socket is $SRCP_DAEMON, or else /run/srcp/srcpd.sock. If the daemon
	// dies later, UDP carries the packets until it is back.
	PathDaemon Path = "daemon"
	// PathUDP uses the socket alone.
	PathUDP Path = "udp"
	// PathSHM is shared memory, to which PathAuto moves a busy session with a process
	// on this host. Stats shows it, but it cannot be chosen.
	PathSHM Path = "shm"
)

// ParsePath returns the Path with the given name.
func ParsePath(name string) (Path, error) {
	switch p := Path(name); p {
	case PathAuto, PathXDP, PathDaemon, PathUDP:
		return p, nil
	case PathSHM:
		return "", errors.New(`the path "shm" cannot be chosen: use auto, which shares memory with peers on this host`)
	}
	return "", fmt.Errorf("unknown path %q: use auto, xdp, daemon or udp", name)
}

// Attach says where the kernel runs the XDP program.
type Attach uint8

const (
	// AttachAuto prefers driver mode on a network card, since that allows zero-copy.
	// If the driver refuses, it uses generic mode, and Stats says why. It uses
	// generic mode on virtual links too: on veth, driver mode is slower.
	// With PathAuto, a program in generic mode is taken off while bulk arrives,
	// which it would slow down. Either other choice keeps it on.
	AttachAuto Attach = iota
	// AttachDriver uses driver mode only.
	AttachDriver
	// AttachGeneric uses generic mode only.
	AttachGeneric
)

// Defaults for the fields of a Config.
const (
	DefaultMaxMessage  = 64 << 20
	DefaultMaxPeers    = 16384
	DefaultMaxMemory   = 256 << 20
	DefaultPeerTimeout = 30 * time.Second
)

// Config holds the settings of an endpoint, listener or dialled stream. The zero
// value works. Dialled streams with equal settings share their memory, as a listener's do.
type Config struct {
	// Path defaults to $SRCP_PATH, or else PathAuto.
	Path Path
	// Interface is the one to use AF_XDP on, and naming it lets PathAuto attach to a
	// network card. It defaults to $SRCP_INTERFACE. Without a name, it is the one that
	// holds the local address, or else the one that leads to the first remote peer.
	// Peers behind any other are reached by UDP.
	Interface string
	// Attach takes effect for the first user of an interface in the process.
	Attach Attach

	// Key encrypts and authenticates all traffic, and keeps out peers that lack it. Keys does the
	// same with several that can change, and KeyFile with those in a file, whose changes it follows.
	//
	// A Config may have one of Key, Keys, KeyFile, TLS, and the certificate files. If it has none, $SRCP_KEY_FILE,
	// or $SRCP_CERT_FILE, $SRCP_CERT_KEY_FILE and $SRCP_CA_FILE apply. Without those, traffic is plain text.
	Key     Key
	Keys    *KeyRing `json:"-"`
	KeyFile string
	// TLS encrypts all traffic, and checks who the peer is, as it would over TCP. The side that
	// opens a session is the client. The version is always 1.3, sessions are never resumed, and
	// NextProtos is not used. It must not be changed once it is in use.
	TLS *tls.Config `json:"-"`
	// CertFile, CertKeyFile and CAFile give TLS from PEM files, whose changes are followed: this side's
	// certificate chain, its private key if that is not in CertFile, and the authorities to trust. With CAFile
	// every peer must show a certificate from one of those. Without it a server's certificate is checked
	// against the system's authorities, and a client needs none. It defaults to $SRCP_CA_FILE.
	CertFile, CertKeyFile, CAFile string
	// ServerName is the name that a server's certificate must bear, unless TLS has one. It defaults to
	// $SRCP_SERVER_NAME, or else to the host that was dialled, or else to the peer's IP address.
	ServerName string

	// MaxMessage is the size of the largest message, up to 1 GiB. Between two
	// endpoints the smaller limit holds. It does not apply to streams.
	MaxMessage int
	// MaxPeers limits the sessions at one time. Further peers are refused.
	MaxPeers int
	// MaxMemory limits the bytes queued in each direction, beyond 64 KiB for each
	// peer and one message of MaxMessage.
	MaxMemory int
	// PeerTimeout is how long a peer may fail to answer before its session fails.
	// A peer whose program is busy, or not reading, still answers.
	PeerTimeout time.Duration
	// KeepAlive is how often an idle peer is probed, and so how soon one that was
	// killed is noticed. By default that is about once a second, and less often in a
	// process with over 100 sessions. The most is a third of PeerTimeout.
	KeepAlive time.Duration

	// NoDelay sends every message at once. Otherwise one that follows several
	// back-to-back sends may wait about 50 µs for others to share its packet.
	NoDelay bool
	// SpinTime is how long a blocked call polls after the last packet, before it
	// sleeps. A negative time means never. By default it is up to 200 µs, and less
	// while that does not pay. A call still sleeps while others need its core.
	SpinTime time.Duration
	// BusyPoll, up to 1 ms, makes each poll run the network card's receive loop on the
	// caller's core, instead of waiting for an interrupt (SO_BUSY_POLL). It needs Linux
	// and CAP_NET_ADMIN. For AF_XDP it takes effect for the first user of an interface
	// in the process.
	BusyPoll time.Duration
	// Events makes Recv, RecvBatch and Borrow report sessions that open, close
	// and fail, in order with each peer's messages.
	Events bool

	// IPVersion is 4 or 6 to use only that version of IP.
	IPVersion int
	// LocalAddr is the address, as "host:port", from which Dial and Probe send.
	// Either part may be empty.
	LocalAddr string
	// Logger is told of each path and the reason for it, and warned of refused peers
	// and of key or certificate files that have gone bad. By default nothing is
	// logged, unless $SRCP_LOG names a level, such as "info".
	Logger *slog.Logger
	// Tap is shown every packet that is sent or received, on every path; package
	// pcap has one that writes a capture file. It may be called from several
	// goroutines at once, and after a stream's Close, while that drains. Traffic
	// waits for it, so it must be quick, and must not call what it taps.
	Tap func(Packet) `json:"-"`
}

// processShared is what the engines of all endpoints, listeners and streams share.
var processShared engine.Shared

// century stands in for longer times, which would overflow the clock.
const century = 100 * 365 * 24 * time.Hour

// maxBusyPoll keeps a call that cannot be interrupted short.
const maxBusyPoll = time.Millisecond

// leastKeepAlive keeps probing from becoming a load of its own.
const leastKeepAlive = time.Millisecond

// mostPeers is as good as no limit, and leaves room for the engine to add to it.
const mostPeers = math.MaxInt / 4

func (c *Config) settings(kind wire.Kind) (s settings, err error) {
	s.spinTime, s.tap, s.serverName = min(c.SpinTime, century), c.Tap, c.serverName()
	if s.engine, err = c.engineConfig(kind); err != nil {
		return s, err
	}
	if s.credentials, err = c.credentials(); err != nil {
		return s, err
	}
	s.mux, err = c.muxConfig()
	s.engine.EagerLane = s.mux.Mode.Demanded()
	return s, err
}

func (c *Config) serverName() string { return cmp.Or(c.ServerName, os.Getenv("SRCP_SERVER_NAME")) }

func (c *Config) engineConfig(kind wire.Kind) (engine.Config, error) {
	timeout := cmp.Or(c.PeerTimeout, DefaultPeerTimeout)
	config := engine.Config{
		Kind:        kind,
		MaxMessage:  cmp.Or(c.MaxMessage, DefaultMaxMessage),
		MaxPeers:    cmp.Or(c.MaxPeers, DefaultMaxPeers),
		MaxMemory:   cmp.Or(c.MaxMemory, DefaultMaxMemory),
		PeerTimeout: timeout,
		KeepAlive:   max(min(cmp.Or(c.KeepAlive, timeout), timeout/3), leastKeepAlive),
		IdlePings:   c.KeepAlive == 0,
		Shared:      &processShared,
		NoHold:      c.NoDelay,
		Events:      c.Events && kind == wire.Messages,
		Random:      rand.Reader,
	}
	config.PeerTimeout, config.KeepAlive = min(config.PeerTimeout, century), min(config.KeepAlive, century)
	// The engine adds to these limits, which must not overflow either.
	config.MaxPeers, config.MaxMemory = min(config.MaxPeers, mostPeers), min(config.MaxMemory, math.MaxInt/4)
	switch {
	case c.MaxMessage < 0 || c.MaxMessage > wire.MaxMessage:
		return config, fmt.Errorf("Config.MaxMessage is %d: it must be between 1 and %d", c.MaxMessage, wire.MaxMessage)
	case c.MaxPeers < 0 || c.MaxMemory < 0 || c.PeerTimeout < 0 || c.KeepAlive < 0:
		return config, errors.New("Config.MaxPeers, MaxMemory, PeerTimeout and KeepAlive must not be negative")
	}
	return config, nil
}

func (c *Config) muxConfig() (mux.Config, error) {
	config := mux.Config{Config: route.Config{Attach: portswitch.Attach(c.Attach), Daemon: ipc.Socket(), BusyPoll: c.BusyPoll}}
	config.Interface = cmp.Or(c.Interface, os.Getenv("SRCP_INTERFACE"))
	var err error
	if c.Attach > AttachGeneric {
		return config, fmt.Errorf("Config.Attach is %d: use one of its constants", c.Attach)
	}
	if c.BusyPoll < 0 || c.BusyPoll > maxBusyPoll {
		return config, fmt.Errorf("Config.BusyPoll is %v: it must be between 0 and %v", c.BusyPoll, maxBusyPoll)
	}
	if config.Network, err = c.network("udp"); err != nil {
		return config, err
	}
	if config.Mode, err = c.mode(); err != nil {
		return config, err
	}
	config.Logger, err = c.logger()
	return config, err
}

// network narrows one of package net's network names to the IP version.
func (c *Config) network(name string) (string, error) {
	switch c.IPVersion {
	case 0:
		return name, nil
	case 4, 6:
		return fmt.Sprint(name, c.IPVersion), nil
	}
	return "", fmt.Errorf("Config.IPVersion is %d: it must be 4, 6 or 0 for both", c.IPVersion)
}

func (c *Config) mode() (route.Mode, error) {
	p, err := ParsePath(cmp.Or(string(c.Path), os.Getenv("SRCP_PATH"), string(PathAuto)))
	switch {
	case err != nil && c.Path == "":
		return 0, fmt.Errorf("SRCP_PATH: %w", err)
	case p == PathDaemon:
		return route.Daemon, nil
	case p == PathXDP:
		return route.XDP, nil
	case p == PathUDP:
		return route.UDP, nil
	}
	return route.Auto, err
}

var discard = slog.New(slog.DiscardHandler)

func (c *Config) logger() (*slog.Logger, error) {
	name := os.Getenv("SRCP_LOG")
	if c.Logger != nil || name == "" {
		return cmp.Or(c.Logger, discard), nil
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(name)); err != nil {
		return nil, fmt.Errorf("SRCP_LOG is %q: use debug, info, warn or error", name)
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
}
