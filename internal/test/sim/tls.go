package sim

import (
	"context"
	"crypto/tls"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/tlsauth"
)

// WallEpoch is the date at which every world begins.
var WallEpoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// WallClock is the date, for certificates.
func (w *World) WallClock() time.Time { return WallEpoch.Add(w.Elapsed()) }

// Close ends the goroutines that crypto/tls keeps for unfinished handshakes.
func (w *World) Close() {
	for c := range w.conversations {
		c.Stop()
	}
}

// Handshaker runs real TLS handshakes for a Host, in virtual time. Their bytes differ from
// run to run. With Ed25519 their sizes do not, so all else follows from the seed.
type Handshaker struct {
	Host *Host
	// Config is for the next handshake. Its Time is replaced.
	Config *tls.Config
	// StepTime is how long each step takes.
	StepTime time.Duration
	// Started counts the handshakes, and Running those not yet stopped.
	Started, Running int
}

// Start implements engine.Handshaker.
func (k *Handshaker) Start(h *engine.Handshake) engine.Conversation {
	w, config := k.Host.world, k.Config.Clone()
	config.Time = w.WallClock
	c := &conversation{Conversation: tlsauth.NewConversation(context.Background(), config, h.HandshakeRequest), owner: k, engine: k.Host.Engine, handshake: h}
	w.conversations[c] = true
	if k.Started, k.Running = k.Started+1, k.Running+1; h.Client {
		c.Feed(nil)
	}
	return c
}

type conversation struct {
	*tlsauth.Conversation
	owner     *Handshaker
	engine    *engine.Engine
	handshake *engine.Handshake
	input     []byte
	scheduled bool
}

func (c *conversation) Feed(b []byte) {
	if c.input = append(c.input, b...); !c.scheduled {
		c.scheduled = true
		c.owner.Host.After(c.owner.StepTime, c.step)
	}
}

func (c *conversation) step() {
	h, input := c.owner.Host, c.input
	if c.input, c.scheduled = nil, false; h.Engine == c.engine && h.world.conversations[c] {
		c.handshake.Advance(h.world.now, c.Step(input))
		h.advance()
		h.runApplication()
	}
}

func (c *conversation) Stop() {
	if open := c.owner.Host.world.conversations; open[c] {
		delete(open, c)
		c.owner.Running--
		c.Close()
	}
}
