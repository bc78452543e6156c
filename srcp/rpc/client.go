package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/srcp/srcp/srcp"
)

// Defaults for a ClientConfig and a ServerConfig.
const (
	DefaultMaxMessage = 4 << 20
	DefaultRetryFor   = 2 * time.Second
)

// closeTimeout is how long Close waits for peers to hear of it.
const closeTimeout = 100 * time.Millisecond

// ClientConfig holds a Client's settings. The zero value works.
type ClientConfig struct {
	// Network is for the client's endpoint. Its Events and MaxMessage are not used.
	Network srcp.Config
	// MaxMessage is the size of the largest reply. Zero means DefaultMaxMessage.
	MaxMessage int
	// RetryFor is how long a call keeps trying while the server is absent or shutting down.
	// Zero means DefaultRetryFor. If it is negative, there is one try.
	RetryFor time.Duration
}

// Client makes calls to one server. It is safe for concurrent use.
type Client struct {
	*client
	maxMessage int
}

// client is what a Client shares with those that Limit returns.
type client struct {
	address  string
	config   ClientConfig
	endpoint *srcp.Endpoint
	// ctx ends with Close.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	closed bool
	// conns has the sessions that may have calls, and current, unless nil, is the one for new calls.
	conns   map[srcp.Session]*conn
	current *conn
	// attempt is nil unless a connection is being made. turn counts the servers that have turned us away.
	attempt *attempt
	turn    int
	lastID  uint64
	spare   []*Stream
	ended   Calls
	receiver
	backgroundReader
}

// NewClient returns a client of the server at "host:port". It connects with its first call.
func NewClient(address string, config ClientConfig) (*Client, error) {
	network, err := config.Network.ForServer(address)
	if err != nil {
		return nil, fmt.Errorf("rpc: %w", err)
	}
	if config.MaxMessage < 0 {
		return nil, errors.New("rpc: ClientConfig.MaxMessage must not be negative")
	}
	endpoint, err := listen(cmp.Or(config.Network.LocalAddr, ":0"), network)
	if err != nil {
		return nil, err
	}
	config.RetryFor = cmp.Or(config.RetryFor, DefaultRetryFor)
	c := &client{address: address, config: config, endpoint: endpoint, conns: map[srcp.Session]*conn{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	clients.add(c)
	return &Client{c, cmp.Or(config.MaxMessage, DefaultMaxMessage)}, nil
}

func listen(address string, config srcp.Config) (*srcp.Endpoint, error) {
	config.Events, config.MaxMessage, config.LocalAddr = true, maxFrame, ""
	return srcp.Listen(address, config)
}

// Limit returns a client whose largest reply has maxMessage bytes. It shares all else with c, and closing either closes both.
func (c *Client) Limit(maxMessage int) *Client { return &Client{c.client, maxMessage} }

// Encrypted reports whether calls are encrypted, with a key or TLS.
func (c *Client) Encrypted() bool { return c.endpoint.Encrypted() }

// Stats returns a snapshot of the client's endpoint.
func (c *Client) Stats() srcp.Stats { return c.endpoint.Stats() }

// Call sends a request and returns the reply, in buf if that has room. buf may be nil.
// Any error is an *Error.
func (c *Client) Call(ctx context.Context, method string, request, buf []byte) ([]byte, error) {
	reply, _, err := c.CallPeer(ctx, method, request, buf)
	return reply, err
}

// CallPeer is Call, and also returns the session with the server that answered, if any.
func (c *Client) CallPeer(ctx context.Context, method string, request, buf []byte) (reply []byte, peer srcp.Session, err error) {
	err = c.retry(ctx, method, func(to *conn) error {
		s := c.begin(ctx, to, method)
		s.in.offer(buf)
		c.mu.Unlock()
		err := s.send(request, true, true)
		c.mu.Lock()
		if peer = to.session; s.unopened {
			err = c.unsent(s, err)
		} else {
			reply, err = s.onlyMessage()
		}
		c.recycle(s)
		return err
	})
	return reply, peer, err
}

// onlyMessage needs the lock, and leaves the call over.
func (s *Stream) onlyMessage() ([]byte, error) {
	msg, err := s.next()
	count := "no message"
	if err == nil {
		if _, err = s.next(); err == io.EOF { //nolint:errorlint // It is never wrapped.
			return msg, nil
		}
		count = "several messages"
	}
	if err == nil || err == io.EOF { //nolint:errorlint // It is never wrapped.
		cause := &failure{codeProtocol, count + " came in place of one: use the same kind of call at both ends"}
		s.conn.side.abandon(s, cause)
		return nil, &Error{s.method, ErrPerhapsRun, cause}
	}
	return nil, err
}

// Open begins a call with a stream each way. It does not wait for the server, whose refusal
// comes from Recv. Cancelling ctx ends the call.
func (c *Client) Open(ctx context.Context, method string) (s *Stream, err error) {
	err = c.retry(ctx, method, func(to *conn) error {
		own, cancel := context.WithCancelCause(ctx)
		s = c.begin(own, to, method)
		s.cancel = cancel
		c.dependents++
		c.scheduleBackgroundRead()
		c.mu.Unlock()
		err := s.send(nil, false, false)
		if c.mu.Lock(); err != nil {
			return c.unsent(s, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.abandon(s, whyEnded(s.ctx))
	})
	return s, nil
}

// begin needs the lock.
func (c *Client) begin(ctx context.Context, to *conn, method string) (s *Stream) {
	if last := len(c.spare) - 1; last >= 0 {
		s, c.spare = c.spare[last], c.spare[:last]
	} else {
		s = new(Stream)
	}
	c.lastID++
	s.conn, s.id, s.method, s.ctx, s.maxMessage = to, c.lastID, method, ctx, c.maxMessage
	s.in.limit, s.limit, s.unopened = initialCredit, initialCredit, true
	to.calls[s.id] = s
	return s
}

// recycle keeps the memory of a call that is over, and that the program has never seen.
func (c *client) recycle(s *Stream) {
	const mostSpare = 256 // enough for a busy client's concurrent calls
	if len(c.spare) < mostSpare {
		clear(s.in.whole)
		clear(s.in.spare)
		*s = Stream{in: inbox{whole: s.in.whole[:0], spare: s.in.spare[:0]}, reader: waiter{wakeup: s.reader.wakeup}, writer: waiter{wakeup: s.writer.wakeup}}
		c.spare = append(c.spare, s)
	}
}

// unsent ends a call of which nothing has left.
func (c *client) unsent(s *Stream, cause error) error {
	if _, failed := errors.AsType[*srcp.PeerError](cause); failed && c.current == s.conn {
		c.current = nil
	} else if c.closed {
		cause = ErrClosed
	} else if s.ctx.Err() != nil && !s.over {
		cause = whyEnded(s.ctx)
	}
	err := &Error{s.method, ErrNotRun, cause}
	c.finish(s, err)
	return err
}

// finish needs the lock.
func (c *client) finish(s *Stream, err error) {
	if !s.over {
		c.ended.count(resultOf(err))
	}
	open := s.cancel != nil && !s.over
	if s.end(err); open {
		c.dependents--
		s.cancel(ErrClosed)
	}
}

func (c *client) abandon(s *Stream, cause error) {
	if s.over {
		return
	}
	c.finish(s, &Error{s.method, ErrPerhapsRun, cause})
	c.abandonedAt = c.lastID
	c.scheduleBackgroundRead()
	to, cancel := s.conn, frame{kind: kindCancel, id: s.id}
	if errors.Is(to.trySend(&cancel, ""), srcp.ErrWouldBlock) && !c.closed {
		c.running.Go(func() { _ = to.send(c.ctx, &cancel, "") }) // If it fails, so has the session.
	}
}

func (*client) account(*Stream, int64) {}

func (*client) sentLast(*Stream) {}

// Close ends the calls in progress with ErrClosed, and releases the client. A second Close returns ErrClosed.
func (c *Client) Close() error {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return ErrClosed
	}
	c.closed = true
	for _, to := range c.conns {
		to.session.Abort("the client has closed")
		c.drop(to, ErrPerhapsRun, ErrClosed)
	}
	c.mu.Unlock()
	c.cancel()
	closeEndpoint(c.endpoint)
	c.running.Wait()
	clients.remove(c.client)
	return nil
}

func closeEndpoint(e *srcp.Endpoint) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = e.Shutdown(ctx) // Each call has had its own error.
}
