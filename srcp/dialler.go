package srcp

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/internal/mux"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/route"
)

// diallerLinger is how long a dialler outlasts its last stream. Attaching takes some
// 50 ms, which a client that dials in a loop would otherwise pay again and again.
const diallerLinger = 200 * time.Millisecond

// mostLingering is how many diallers may do so at once. A program that gives each stream
// its own Logger or Tap never uses one again.
const mostLingering = 8

// lingeringDiallers counts the diallers that are waiting to expire. It is only a count, and guards no other data.
var lingeringDiallers atomic.Int32

// dialler is the node that dialled streams with the same settings share.
type dialler struct {
	*node
	key diallerKey

	// mu comes after diallers.mu, and guards the rest.
	mu sync.Mutex
	// streams counts those that are open or being dialled.
	streams int
	// retireAt applies while there are none. waiting is set while a timer is to call expire.
	retireAt time.Time
	waiting  bool
}

// diallerKey is all that decides how a dialled stream behaves.
type diallerKey struct {
	namespace                        uint64
	route                            route.Config
	credentials                      credentials
	network, localAddr, serverName   string
	logger                           *slog.Logger
	logLevel                         string
	peerTimeout, keepAlive, spinTime time.Duration
	maxMemory                        int
	noDelay                          bool
	// tapped is unique for a stream with a Tap, since functions cannot be compared.
	tapped *func(Packet)
}

var diallers = struct {
	mu    sync.Mutex
	byKey map[diallerKey]*dialler
}{byKey: map[diallerKey]*dialler{}}

// joinDialler returns the dialler for config, with one stream more, and a port for that stream.
// leave must follow. If ipv4 is set, the port need reach no IPv6 peer.
func joinDialler(config *Config, ipv4 bool) (*dialler, *mux.Port, error) {
	s, err := config.settings(wire.Stream)
	if err != nil {
		return nil, nil, err
	}
	s.mux.Dialling, s.mux.Address, s.engine.MaxPeers = true, config.LocalAddr, mostPeers
	port, err := whenPortIsFree(func() (*mux.Port, error) { return mux.Bind(s.mux, ipv4) })
	if err != nil {
		return nil, nil, err
	}
	key := diallerKey{
		namespace: port.Namespace(), route: s.mux.Config, network: s.mux.Network, localAddr: config.LocalAddr, credentials: s.credentials, serverName: s.serverName,
		logger: config.Logger, logLevel: os.Getenv("SRCP_LOG"), peerTimeout: config.PeerTimeout, keepAlive: config.KeepAlive,
		spinTime: s.spinTime, maxMemory: config.MaxMemory, noDelay: config.NoDelay,
	}
	if key.route.Logger = nil; s.tap != nil {
		key.tapped = new(s.tap)
	}
	d, err := key.join(s)
	if err != nil {
		port.Discard()
	}
	return d, port, err
}

func (key diallerKey) join(s settings) (*dialler, error) {
	diallers.mu.Lock()
	defer diallers.mu.Unlock()
	d := diallers.byKey[key]
	if d == nil {
		n, err := newNode(s)
		if err != nil {
			return nil, err
		}
		d = &dialler{node: n, key: key}
		diallers.byKey[key] = d
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.streams++; d.streams == 1 {
		d.mux.SetActive(true)
	}
	return d, nil
}

// prepare waits for a path that the user demanded, as far as that does not depend on the peer.
func (d *dialler) prepare(ctx context.Context) error {
	if !d.key.route.Mode.Demanded() || d.mux.Prepared() {
		return nil
	}
	d.Lock()
	d.Retain()
	d.Unlock()
	outcome := make(chan error, 1)
	go func() {
		outcome <- d.mux.Prepare()
		d.Lock()
		d.release()
	}()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// leave counts one stream less. After the last it restores the interface's settings before it returns,
// since the program may then exit at any moment. The caller must not hold the node's lock.
func (d *dialler) leave() {
	d.mu.Lock()
	d.streams--
	last := d.streams == 0
	if last {
		d.mux.SetActive(false)
		if d.retireAt = time.Now().Add(diallerLinger); !d.waiting {
			if d.waiting = true; lingeringDiallers.Add(1) > mostLingering {
				d.retireAt = time.Now()
			}
			time.AfterFunc(time.Until(d.retireAt), d.expire)
		}
	}
	d.mu.Unlock()
	if last {
		d.mux.Settle()
	}
}

func (d *dialler) expire() {
	if d.retire() {
		d.Lock()
		d.release()
	}
}

// retire reports whether the dialler has been idle for long enough. It then gets no more streams.
func (d *dialler) retire() bool {
	diallers.mu.Lock()
	defer diallers.mu.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if left := time.Until(d.retireAt); d.streams == 0 && left > 0 {
		time.AfterFunc(left, d.expire)
		return false
	}
	d.waiting = false
	if lingeringDiallers.Add(-1); d.streams == 0 {
		delete(diallers.byKey, d.key)
	}
	return d.streams == 0
}
