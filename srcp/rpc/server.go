package rpc

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/srcp/srcp/srcp"
)

// Defaults for a ServerConfig.
const (
	DefaultMaxCalls    = 1024
	DefaultMaxHandlers = 16384
	DefaultMaxMemory   = 1 << 30
)

// ServerConfig holds a Server's settings. The zero value works.
type ServerConfig struct {
	// Network is for the server's endpoint. Its Events and MaxMessage are not used. Its Logger
	// is also told of each panic, with the stack.
	Network srcp.Config
	// MaxMessage is the size of the largest request. For it and the limits below, zero means the default.
	MaxMessage int
	// MaxCalls limits one client's calls, running or waiting. Further ones are refused with ErrBusy.
	MaxCalls int
	// MaxHandlers limits those that run at once. Further calls wait, and clients take turns. A client
	// gets another handler only while it has fewer than are free, so no one client can take them all.
	MaxHandlers int
	// MaxMemory limits the bytes of requests that wait or are being handled, and of replies that wait. A
	// client may hold no more than is free. Beyond that its calls fail with ErrBusy.
	MaxMemory int
}

// Handler answers a request. The request's bytes are valid until the reply has been sent, and may be the reply.
// ctx has the caller's deadline, and ends when the caller cancels or is gone.
type Handler func(ctx context.Context, request []byte) (reply []byte, err error)

// StreamHandler serves a call with a stream each way. The call ends when it returns.
type StreamHandler func(s *Stream) error

// method has one of a Handler and a StreamHandler.
type method struct {
	name   string
	unary  Handler
	inline bool
	stream StreamHandler
}

// Server runs handlers for any number of clients. It is safe for concurrent use.
type Server struct {
	config ServerConfig
	// receiving ends when the server is to take no more frames, and stopped is closed when Serve has seen that.
	receiving     context.Context
	stopReceiving context.CancelFunc
	stopped       chan struct{}
	// aborted ends with Close, or with the context of a Shutdown. released is closed once the endpoint is.
	aborted     context.Context
	noteAborted context.CancelFunc
	releasing   sync.Once
	released    chan struct{}

	mu       sync.Mutex
	methods  map[string]*method
	endpoint *srcp.Endpoint
	callers  map[srcp.Session]*caller
	// serving is set by Serve, and draining by Shutdown or Close. After that, drained is closed once nothing runs.
	serving, draining, isDrained bool
	drained                      chan struct{}
	// held is the bytes that count against MaxMemory.
	held  int64
	ended Calls
	scheduler
}

// NewServer returns a server without handlers. They may be added at any time.
func NewServer(config ServerConfig) *Server {
	config.MaxMessage, config.MaxCalls = cmp.Or(config.MaxMessage, DefaultMaxMessage), cmp.Or(config.MaxCalls, DefaultMaxCalls)
	config.MaxHandlers, config.MaxMemory = cmp.Or(config.MaxHandlers, DefaultMaxHandlers), cmp.Or(config.MaxMemory, DefaultMaxMemory)
	s := &Server{
		config: config, methods: map[string]*method{}, callers: map[srcp.Session]*caller{},
		stopped: make(chan struct{}), drained: make(chan struct{}), released: make(chan struct{}),
	}
	s.receiving, s.stopReceiving = context.WithCancel(context.Background())
	s.aborted, s.noteAborted = context.WithCancel(context.Background())
	return s
}

// Handle gives a method its handler, in place of any other. Each call runs on a goroutine of its own.
func (s *Server) Handle(name string, h Handler) { s.add(&method{name: name, unary: h}) }

// HandleInline is Handle for a handler that takes microseconds and never blocks. It runs on the
// goroutine that receives, which is faster, but holds up all other calls meanwhile. So it sees no
// cancellation. A request of over 60 KiB runs as with Handle.
func (s *Server) HandleInline(name string, h Handler) {
	s.add(&method{name: name, unary: h, inline: true})
}

// HandleStream is Handle for a call with streams.
func (s *Server) HandleStream(name string, h StreamHandler) { s.add(&method{name: name, stream: h}) }

func (s *Server) add(m *method) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.methods[m.name] = m
}

// ListenAndServe is Listen and Serve.
func (s *Server) ListenAndServe(address string) error {
	if _, err := s.Listen(address); err != nil {
		return err
	}
	return s.Serve()
}

// Listen binds to a UDP address such as ":7000", and returns it with its port. A Server listens once.
func (s *Server) Listen(address string) (netip.AddrPort, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	switch c := &s.config; {
	case s.draining:
		err = ErrClosed
	case s.endpoint != nil:
		err = errors.New("rpc: the server is listening already")
	case min(c.MaxMessage, c.MaxCalls, c.MaxHandlers, c.MaxMemory) < 0:
		err = errors.New("rpc: the limits in a ServerConfig must not be negative")
	default:
		if err = c.Network.CheckServer(); err == nil {
			s.endpoint, err = listen(address, c.Network)
		}
	}
	if err != nil {
		return netip.AddrPort{}, err
	}
	return s.endpoint.AddrPort(), nil
}

// Encrypted reports whether the server listens, and its calls are encrypted.
func (s *Server) Encrypted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.endpoint != nil && s.endpoint.Encrypted()
}

// Serve takes calls until Shutdown or Close, and then returns nil. It must follow Listen.
func (s *Server) Serve() error {
	s.mu.Lock()
	listening, again, closed := s.endpoint != nil, s.serving, s.receiving.Err() != nil
	s.serving = again || listening && !closed
	s.mu.Unlock()
	switch {
	case !listening || again:
		return errors.New("rpc: Serve must be called once, after Listen")
	case closed:
		return nil
	}
	servers.add(s)
	defer servers.remove(s)
	err := s.receive()
	close(s.stopped)
	// The program may exit as soon as this returns, so the last replies must have left.
	if err == nil {
		<-s.released
	}
	return err
}

func (s *Server) receive() error {
	for b := new(batch); ; {
		count, err := s.endpoint.RecvBatch(s.receiving, b.data[:], b.messages[:])
		for i := range count {
			s.dispatch(&b.messages[i])
		}
		switch {
		case s.receiving.Err() != nil:
			return nil
		case err != nil && !errors.Is(err, srcp.ErrNoPath): // That one is about one client, which has been told.
			return fmt.Errorf("rpc: %w", err)
		}
	}
}

// Shutdown refuses new calls, which clients then take elsewhere, and waits for those in progress
// and for their replies to arrive. If ctx ends first, it does as Close, and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.draining = true
	s.noteIdle()
	s.mu.Unlock()
	select {
	case <-s.drained:
	case <-s.aborted.Done():
	case <-ctx.Done():
	}
	s.stop(ctx)
	return ctx.Err()
}

// Close cancels the calls in progress and releases the server. It does not wait for their handlers.
func (s *Server) Close() error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.Shutdown(ctx)
	return nil
}

// stop closes the sessions in order, or aborts them if ctx has ended.
func (s *Server) stop(ctx context.Context) {
	s.mu.Lock()
	s.stopReceiving()
	serving, endpoint := s.serving, s.endpoint
	s.mu.Unlock()
	if ctx.Err() != nil {
		s.abortAll()
	}
	if serving {
		select {
		case <-s.stopped:
		case <-s.aborted.Done():
		case <-ctx.Done():
		}
	}
	s.releasing.Do(func() {
		defer close(s.released)
		switch {
		case endpoint == nil:
		case ctx.Err() != nil || s.aborted.Err() != nil:
			s.abortAll()
			closeEndpoint(endpoint)
		default:
			limit, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(s.aborted, cancel)()
			_ = endpoint.Shutdown(limit) // A client that has failed is no failure of ours.
		}
	})
}

// abortAll keeps clients from taking the end of their sessions for a sign that their calls were not run.
func (s *Server) abortAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.callers {
		c.session.Abort("the server has closed")
		s.drop(c, ErrClosed)
	}
	s.noteAborted()
}

type peerKey struct{}

// Peer returns the address of the client whose call has the handler's context ctx.
func Peer(ctx context.Context) netip.AddrPort {
	if c, ok := ctx.Value(peerKey{}).(*conn); ok {
		return c.peer
	}
	return netip.AddrPort{}
}

// TLS returns the identity of the client whose call has the context ctx,
// as srcp.Session.TLS does. A handler refuses it by returning an error.
func TLS(ctx context.Context) *tls.ConnectionState {
	if c, ok := ctx.Value(peerKey{}).(*conn); ok {
		return c.session.TLS()
	}
	return nil
}
