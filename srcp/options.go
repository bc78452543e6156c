package srcp

import (
	"net"
	"time"
)

// keepAlive is what a Conn's setters have chosen. It belongs to the node's lock.
type keepAlive struct {
	off bool
	// period is zero for the Config's.
	period time.Duration
}

// SetNoDelay overrides Config.NoDelay for this stream. If noDelay is false, a Write in a
// burst may wait some 50 µs for others to share its packet.
func (c *Conn) SetNoDelay(noDelay bool) error {
	return c.do("set", func() error {
		c.session.SetNoHold(noDelay)
		return nil
	})
}

// SetKeepAlive turns this stream's keepalives on, as they are at first, or as far off as
// they go: one in a third of Config.PeerTimeout.
func (c *Conn) SetKeepAlive(on bool) error {
	return c.SetKeepAliveConfig(net.KeepAliveConfig{Enable: on, Idle: -1})
}

// SetKeepAlivePeriod overrides Config.KeepAlive for this stream. Zero undoes that, and a
// negative period changes nothing.
func (c *Conn) SetKeepAlivePeriod(period time.Duration) error {
	return c.do("set", func() error {
		c.setKeepAlive(!c.keepAlive.off, period)
		return nil
	})
}

// SetKeepAliveConfig is SetKeepAlive with config.Enable and SetKeepAlivePeriod with
// config.Idle. Interval and Count have no effect: an unanswered keepalive is repeated
// until Config.PeerTimeout has passed.
func (c *Conn) SetKeepAliveConfig(config net.KeepAliveConfig) error {
	return c.do("set", func() error {
		c.setKeepAlive(config.Enable, config.Idle)
		return nil
	})
}

func (c *Conn) setKeepAlive(on bool, period time.Duration) {
	k := &c.keepAlive
	if k.off = !on; period >= 0 {
		k.period = period
	}
	switch {
	case k.off:
		c.session.SetKeepAlive(century)
	case k.period == 0:
		c.session.SetKeepAlive(0)
	default:
		c.session.SetKeepAlive(max(k.period, leastKeepAlive))
	}
}
