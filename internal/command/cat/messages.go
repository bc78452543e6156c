package cat

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/srcp/srcp/srcp"
)

// conversation is --messages: each line of standard input is a message, and each message becomes a line.
type conversation struct {
	*command
	endpoint *srcp.Endpoint
	// ready is closed once there is a partner.
	ready chan struct{}

	mu sync.Mutex
	// partner gets the lines: the server, or the peer that was last heard.
	partner srcp.Session
}

func (c *command) exchangeMessages(ctx context.Context) error {
	address, config := c.target.address(c.target.ports[0]), c.config
	config.Events = true
	local := address
	if !c.listen {
		local = c.config.LocalAddr
		config, _ = config.ForServer(address) // A target is well formed.
	} else if err := config.CheckServer(); err != nil {
		return err
	}
	endpoint, err := srcp.Listen(local, config)
	if err != nil {
		return err
	}
	v := &conversation{command: c, endpoint: endpoint, ready: make(chan struct{})}
	err = v.run(ctx)
	limit := closeTime
	if err != nil {
		limit = abortTime
		v.partnerNow().Abort(explain(err))
	}
	closing, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	err = cmp.Or(err, endpoint.Shutdown(closing))
	c.stats = endpoint.Stats()
	return err
}

func (v *conversation) run(ctx context.Context) error {
	if v.listen {
		v.note(fmt.Sprintf("listening on %v", v.endpoint.AddrPort()))
	} else if err := v.reach(ctx, v.target.ports[0], v.connect); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// inputOver ends once all of standard input has been acknowledged.
	inputOver, endInput := context.WithCancel(ctx)
	defer endInput()
	go func() {
		if err := v.sendLines(ctx); err != nil {
			stop(err)
		} else if !v.listen && v.quitAfter >= 0 {
			endInput()
		}
	}()
	// A write to standard output cannot be interrupted, so a signal leaves it behind.
	printed := make(chan error, 1)
	go func() { printed <- v.printMessages(ctx, inputOver) }()
	select {
	case err := <-printed:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-printed:
		return err
	case <-time.After(abortTime):
		return context.Cause(ctx)
	}
}

func (v *conversation) connect(ctx context.Context, address string) error {
	peers, err := srcp.Resolve(ctx, address, v.config)
	if err != nil {
		return err
	}
	session, err := v.endpoint.Connect(ctx, peers...)
	if err == nil {
		v.note(fmt.Sprintf("connected to %v from %v", session.Peer(), v.endpoint.AddrPort()))
		v.setPartner(session)
	}
	return err
}

func (v *conversation) setPartner(s srcp.Session) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.partner == (srcp.Session{}) {
		close(v.ready)
	}
	v.partner = s
}

func (v *conversation) partnerNow() srcp.Session {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.partner
}

type terminalReader struct{}

func (terminalReader) Read(b []byte) (int, error) { return readTerminal(b) }

func (v *conversation) sendLines(ctx context.Context) error {
	if v.noStdin {
		return nil
	}
	select {
	case <-v.ready:
	case <-ctx.Done():
		return nil
	}
	var input io.Reader = os.Stdin
	if term.IsTerminal(int(os.Stdin.Fd())) {
		input = terminalReader{}
	}
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, srcp.DefaultMaxMessage+len("\r\n"))
	for lines.Scan() {
		if err := v.partnerNow().Send(ctx, lines.Bytes()); err != nil && !v.keepOpen {
			return err
		} else if err != nil {
			v.console.say(explain(err))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is longer than a message may be, which is %d MiB", srcp.DefaultMaxMessage>>20)
	} else if lines.Err() != nil || v.listen {
		return inputError(lines.Err())
	}
	return v.partnerNow().Flush(ctx)
}

// printMessages returns when the partner has ended, or has been silent for -q after the input.
func (v *conversation) printMessages(ctx, inputOver context.Context) error {
	for {
		wait, cancel := inputOver, func() {}
		quitting := inputOver.Err() != nil
		if quitting {
			wait, cancel = context.WithTimeout(ctx, v.quitAfter)
		}
		m, err := v.endpoint.Borrow(wait)
		switch cancel(); {
		case err == nil:
			over, err := v.take(&m.Message)
			if m.Release(); over || err != nil {
				return err
			}
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case quitting && errors.Is(err, context.DeadlineExceeded):
			return nil
		case inputOver.Err() == nil:
			return err
		}
	}
}

func (v *conversation) take(m *srcp.Message) (over bool, err error) {
	partner := v.partnerNow()
	if v.listen && m.Event == srcp.EventData && (v.keepOpen || partner == srcp.Session{}) {
		partner = m.Session
		v.setPartner(partner)
	}
	switch {
	case m.Event == srcp.EventData && m.Session == partner:
		if _, err = os.Stdout.Write(m.Data); err == nil {
			_, err = os.Stdout.WriteString("\n")
		}
		return false, outputError(err)
	case m.Event == srcp.EventData:
		m.Session.Abort("srcpcat is talking to another peer")
	case m.Event == srcp.EventOpened:
	case m.Session == partner && !v.keepOpen:
		return true, m.Err
	case m.Err != nil && v.keepOpen:
		v.console.say(explain(m.Err))
	}
	return false, nil
}
