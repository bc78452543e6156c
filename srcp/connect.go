package srcp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/protocol/engine"
)

// Resolve looks up "host:port" as Dial does, and returns the addresses in the order in which to try them.
func Resolve(ctx context.Context, address string, config Config) ([]netip.AddrPort, error) {
	peers, err := resolve(ctx, address, &config)
	if err != nil {
		return nil, opError("dial", netip.AddrPort{}, err)
	}
	return interleave(peers), nil
}

// ForServer returns the Config for an Endpoint that will talk only to the server at "host:port". With
// TLS, the server's certificate is then checked for that host's name, as Dial would check it.
func (c Config) ForServer(address string) (Config, error) {
	_, _, err := net.SplitHostPort(address)
	c.ServerName = cmp.Or(c.serverName(), hostName(address))
	return c, err
}

// Connect returns an open session with one of peers, which it races as Dial does. An existing
// session counts. Sending needs no Connect, but a Session tells a peer from its successor, so
// a program that sends only to Sessions knows which of them took each message.
//
// With TLS, the peer has passed the checks for a server, even if it was the one to open the session.
// Like a send, it returns a peer's earlier failure if that has not been reported.
func (e *Endpoint) Connect(ctx context.Context, peers ...netip.AddrPort) (Session, error) {
	if len(peers) == 0 {
		return Session{}, errors.New("srcp: Connect needs an address")
	}
	n := e.node
	n.Lock()
	defer n.Unlock()
	defer n.Advance()
	c := connecting{endpoint: e, untried: peers}
	defer c.abortLosers()
	for {
		if c.settle(); c.winner != nil {
			return Session{e, c.winner}, nil
		}
		if len(c.untried)+len(c.running) == 0 {
			return Session{}, c.failure
		}
		if err := e.waiting.check(ctx); err != nil {
			return Session{}, err
		}
		var limit driver.Gate
		if len(c.untried) > 0 {
			if clock() >= c.nextAt {
				c.begin()
				continue
			}
			limit.SetDeadline(c.nextAt)
		}
		// Closing the endpoint ends the sessions that are opening, which raises this too.
		n.Await(ctx, &n.Writers, &limit)
	}
}

// VerifyServer returns once the peer has passed the TLS checks for a server called name, which is a host name
// or an IP address. A ServerName in the Config still comes first. It is for a peer that opened the session,
// and then said who it is. A peer that fails loses the session. Without TLS there is nothing to check.
func (s Session) VerifyServer(ctx context.Context, name string) error {
	if s.session == nil {
		return errNoSession
	}
	e, n := s.endpoint, s.endpoint.node
	n.Lock()
	defer n.Unlock()
	if err := e.waiting.check(ctx); err != nil {
		return err
	}
	defer n.Advance()
	for s.session.VerifyServerName(name); !s.session.Stopped(); {
		if err := e.waiting.check(ctx); err != nil || s.session.Opened() && !s.session.Suspended() {
			return err
		}
		n.Await(ctx, &n.Writers, &e.waiting.Gate)
	}
	return stoppedError(s.session)
}

// connecting is one Connect's attempts. It needs the node's lock.
type connecting struct {
	endpoint *Endpoint
	untried  []netip.AddrPort
	// running are the sessions that may yet open, and begun those that this call began.
	running, begun []*engine.Session
	nextAt         engine.Time
	winner         *engine.Session
	// failure is the most telling so far.
	failure error
}

func (c *connecting) begin() {
	e, peer, now := c.endpoint, c.untried[0], clock()
	c.untried = c.untried[1:]
	s, err := e.lookup(peer)
	if s == nil && err == nil {
		if s, err = e.node.Engine.Open(now, e.canonical, 0); err == nil {
			c.begun = append(c.begun, s)
		} else {
			err = opError("dial", peer, err)
		}
	}
	if err != nil {
		c.fail(err)
		return
	}
	s.VerifyServer()
	c.running, c.nextAt = append(c.running, s), now.Add(attemptDelay)
}

func (c *connecting) settle() {
	running := c.running[:0]
	for _, s := range c.running {
		if s.Stopped() {
			c.fail(stoppedError(s))
		} else if running = append(running, s); s.Opened() && !s.Suspended() && c.winner == nil {
			c.winner = s
		}
	}
	c.running = running
}

func (c *connecting) fail(err error) {
	if c.nextAt = 0; c.failure == nil || weight(err) > weight(c.failure) {
		c.failure = err
	}
}

// abortLosers spares a session that has opened, or that another call has sent to.
func (c *connecting) abortLosers() {
	for _, s := range c.begun {
		if !s.Opened() && s.Unconfirmed() == 0 {
			s.Abort(clock(), "the connection was given up")
		}
	}
}
