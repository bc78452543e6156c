package srcp

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/driver"
	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/internal/protocol/engine"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/protocol/wire"
)

// clock reads the monotonic clock.
func clock() engine.Time { return driver.Now() }

// node is a driver with its engine and its sockets. An Endpoint has one, a Listener shares one
// with its streams, and dialled streams share one with each other.
type node struct {
	*driver.Driver
	mux *mux.Mux
	// done is closed when everything has been released.
	done chan struct{}
}

// settings are a Config's, checked and with the defaults filled in.
type settings struct {
	engine   engine.Config
	mux      mux.Config
	spinTime time.Duration
	tap      func(Packet)
}

// listenNode opens a node with a port of its own.
func listenNode(address string, config *Config, kind wire.Kind) (*node, error) {
	s, err := config.settings(kind)
	if err != nil {
		return nil, fmt.Errorf("srcp: %w", err)
	}
	s.engine.Listen, s.mux.Address = true, address
	n, err := whenPortIsFree(func() (*node, error) { return newNode(s) })
	if err != nil {
		return nil, fmt.Errorf("srcp: %w", err)
	}
	if err := n.mux.Prepare(); err != nil {
		n.Lock()
		n.release()
		<-n.done
		return nil, fmt.Errorf("srcp: %w", err)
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
	outlet, t := packet.Network(m), &tap{Network: m, show: s.tap}
	if s.tap != nil {
		outlet = t
	}
	e, err := engine.New(s.engine, outlet)
	if err != nil {
		m.Close()
		return nil, err
	}
	config := driver.Config{Lock: lock, Clock: driver.Now, Poller: m, Pollable: mux.Pollable, SpinTime: s.spinTime}
	n := &node{Driver: driver.New(config, e), mux: m, done: make(chan struct{})}
	// Nobody times an Accept in microseconds.
	n.Readers.Patient = s.engine.Kind == wire.Stream
	if t.Handler = n.Driver; s.tap != nil {
		t.bind(s.mux, m)
		m.Start(t)
	} else {
		m.Start(n.Driver)
	}
	go func() {
		n.Run(m.Wait)
		m.Close()
		draining.Add(-1)
		close(n.done)
	}()
	return n, nil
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

// release gives up a user, and the lock. After the last, the program may exit at any moment.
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
