package srcp

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/seal"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/tlsauth"
)

// clock reads the monotonic clock.
func clock() engine.Time { return driver.Now() }

// node is a driver with its engine and its sockets. An Endpoint has one, a Listener shares one
// with its streams, and dialled streams share one with each other.
type node struct {
	*driver.Driver
	mux         *mux.Mux
	credentials credentials
	logger      *slog.Logger
	refusals    *refusalLog
	// failures belongs to the lock.
	failures map[FailureCause]uint64
	// done is closed when everything has been released.
	done chan struct{}
}

// settings are a Config's, checked and with the defaults filled in.
type settings struct {
	engine      engine.Config
	mux         mux.Config
	credentials credentials
	serverName  string
	spinTime    time.Duration
	tap         func(Packet)
}

// listenNode opens a node with a port of its own.
func listenNode(address string, config *Config, kind wire.Kind) (*node, error) {
	s, err := config.settings(kind)
	if err != nil {
		return nil, err
	}
	if kind == wire.Stream && !s.credentials.canServe() {
		return nil, errNoCertificate
	}
	s.engine.Listen, s.mux.Address = true, address
	n, err := whenPortIsFree(func() (*node, error) { return newNode(s) })
	if err != nil {
		return nil, err
	}
	if err := n.mux.Prepare(); err != nil {
		n.Lock()
		n.release()
		<-n.done
		return nil, err
	}
	return n, nil
}

func newNode(s settings) (*node, error) {
	lock := new(driver.Lock)
	s.mux.Lock = lock
	m, err := mux.Open(s.mux)
	if err != nil {
		return nil, err
	}
	if s.engine.Network = m.Namespace(); !s.mux.Dialling {
		s.engine.Port = m.Port().Addr().Port()
	}
	egress, t := packet.Network(m), &tap{Network: m, show: s.tap}
	if s.tap != nil {
		egress = t
	}
	n := &node{mux: m, credentials: s.credentials, logger: s.mux.Logger, refusals: &refusalLog{logger: s.mux.Logger}, done: make(chan struct{})}
	ctx, stop := context.WithCancel(context.Background())
	keys := s.credentials.keys()
	e, err := n.newEngine(ctx, &s, keys, egress)
	if err != nil {
		stop()
		m.Close()
		return nil, err
	}
	config := driver.Config{Lock: lock, Clock: driver.Now, Poller: m, Pollable: mux.Pollable, SpinTime: s.spinTime}
	n.Driver = driver.New(config, e)
	// Nobody times an Accept in microseconds.
	n.Readers.Patient = s.engine.Kind == wire.Stream
	if t.Handler = n.Driver; s.tap != nil {
		t.bind(s.mux, m)
		m.Start(t)
	} else {
		m.Start(n.Driver)
	}
	n.followCredentials(ctx, keys)
	registry.add(n)
	go func() {
		n.Run(m.Wait)
		stop()
		m.Close()
		registry.remove(n)
		draining.Add(-1)
		close(n.done)
	}()
	return n, nil
}

// newEngine returns an engine whose TLS handshakes end with ctx.
func (n *node) newEngine(ctx context.Context, s *settings, keys []Key, egress packet.Network) (_ *engine.Engine, err error) {
	config := s.engine
	config.Refused, config.Failed = n.refusals.add, n.countFailure
	if n.credentials.usesTLS() {
		apply := func(f func(engine.Time)) { n.Apply(f) }
		config.TLS = &tlsauth.Runner{Context: ctx, Config: n.credentials.tlsConfig, ServerName: s.serverName, Apply: apply}
	}
	if config.Keys, err = seal.NewRing(keys...); err != nil {
		return nil, err
	}
	return engine.New(config, egress)
}

// draining counts the nodes and dialled streams in the process that are closed but not yet
// done. It is only a hint for whenPortIsFree.
var draining atomic.Int32

// whenPortIsFree waits a moment for a port that may be held by streams that were just
// closed, since with TCP it would be free at once.
func whenPortIsFree[T any](bind func() (T, error)) (T, error) {
	for giveUpAt := clock().Add(portGrace); ; time.Sleep(time.Millisecond) {
		mayBeOurs := draining.Load() > 0
		bound, err := bind()
		if !errors.Is(err, syscall.EADDRINUSE) || !mayBeOurs || clock() > giveUpAt {
			return bound, err
		}
	}
}

// release drops a reference to the node, and unlocks it. After the last one it also restores the
// interface's settings before it returns, since the program may then exit at any moment.
func (n *node) release() (last bool) {
	if last = n.Users() == 1; last {
		draining.Add(1)
	}
	n.Release()
	if n.Unlock(); last {
		n.mux.SetActive(false)
		n.mux.Settle()
	}
	return last
}

// writersOf returns the session's own signal, which most never need.
func (n *node) writersOf(s *engine.Session) *driver.Signal {
	switch writers := s.Writers.(type) {
	case *driver.Signal:
		return writers
	case *streamSignal:
		return &writers.Signal
	}
	writers := new(driver.Signal)
	writers.Init(n.Driver)
	s.Writers = writers
	return writers
}
