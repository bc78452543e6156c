package mpi

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/srcp/srcp/internal/parallel/rendezvous"
	"github.com/srcp/srcp/srcp"
)

// job is this rank's end of a job, which all its communicators share.
type job struct {
	endpoint *srcp.Endpoint
	rank     int
	wiring   rendezvous.Wiring
	// logger may be nil.
	logger      *slog.Logger
	peerTimeout time.Duration
	// reportAbort tells srcprun whom to blame. It is nil under other launchers.
	reportAbort func()
	// ctx ends with the job, and gets the reader and the writers out of the endpoint.
	ctx    context.Context
	cancel context.CancelFunc

	// mu guards all below, and every peer and Request. Methods of job and peer need it.
	mu sync.Mutex
	// changed is broadcast whenever a waiting call may be able to go on.
	changed  sync.Cond
	peers    []peer
	sessions map[srcp.Session]*peer
	// links is the peers that are in use, of which opening have no session yet.
	links      []*peer
	opening    int
	handshakes map[srcp.Session]handshake
	// routes has the address that last worked for each host.
	routes map[int]netip.Addr
	controlTree
	traffic traffic
	survey  survey
	matcher
	progress
	// frame is where outgoing frames are built.
	frame []byte
	// window is the room for each peer's unexpected messages.
	window int
	// spaces counts the communicators that this rank has proposed.
	spaces uint64
	// scheduled is the communicators that have non-blocking collectives under way.
	scheduled []*Comm

	// toSelf counts this rank's messages to itself that have yet to arrive.
	toSelf int
	// writers counts the goroutines that empty outboxes or confirm bad news.
	writers int
	// finalising is set by Finalize, and err once the job is over for any reason.
	finalising bool
	err        error
	// unreceived counts the messages that Finalize has discarded, and firstUnreceived is the first.
	unreceived      int
	firstUnreceived Status
}

// The room for unexpected messages is shared out evenly, within limits for each peer.
const (
	totalWindow             = 64 << 20
	leastWindow, mostWindow = 2 * minPiece, 1 << 20
)

func newJob(endpoint *srcp.Endpoint, rank int, wiring rendezvous.Wiring, network *srcp.Config) *job {
	size := len(wiring.Ranks)
	j := &job{
		endpoint: endpoint, rank: rank, peers: make([]peer, size), sessions: map[srcp.Session]*peer{},
		wiring: wiring, logger: network.Logger, peerTimeout: cmp.Or(network.PeerTimeout, srcp.DefaultPeerTimeout),
		handshakes: map[srcp.Session]handshake{}, routes: map[int]netip.Addr{},
		matcher: matcher{unexpected: index[arrival]{}, posted: index[Request]{}},
		frame:   make([]byte, minPiece), window: min(max(totalWindow/size, leastWindow), mostWindow),
	}
	j.changed.L = &j.mu
	j.ctx, j.cancel = context.WithCancel(context.Background())
	j.readContext, j.interrupt = context.WithCancel(j.ctx)
	j.buffer = make([]byte, maxPiece)
	// A timer cannot be made without starting it.
	j.readTimer = time.AfterFunc(time.Hour, j.readInBackground)
	j.readTimer.Stop()
	for i := range j.peers {
		j.peers[i] = peer{job: j, rank: i, host: wiring.Hosts[i], outbound: outbound{credit: j.window, offerLimit: maxOffers}}
		j.peers[i].offersAllowed = maxOffers
	}
	j.buildTree()
	return j
}

// usable returns why no new operation can start.
func (j *job) usable() error {
	if j.err == nil && j.finalising {
		return errFinalized
	}
	return j.err
}
