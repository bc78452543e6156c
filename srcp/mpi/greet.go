package mpi

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/srcp/srcp/srcp"
)

// A new session becomes a link by a hello from the rank that opened it, and a welcome in return.
// With TLS, each side has checked the other as a server before it sends its own.

// greeting returns a hello or a welcome. It proves that its sender has the job's token without
// showing it, since an address that is tried may turn out to be a stranger's.
func (j *job) greeting(kind frameKind, from, to int) []byte {
	frame := make([]byte, headerSize)
	h := header{kind: kind, envelope: envelope{pattern: pattern{source: int32(from), tag: int32(to)}}}
	h.put(frame)
	mac := hmac.New(sha256.New, []byte(j.wiring.Token))
	mac.Write(frame)
	return mac.Sum(frame)
}

// greet sends the hello, and waits for the welcome. At an address that has not yet worked for the rank's
// host, it waits for at most the peer timeout. It takes the lock.
func (p *peer) greet(session srcp.Session) error {
	j, outcome := p.job, make(chan error, 1)
	j.mu.Lock()
	err := fmt.Errorf("%v: %w", session.Peer(), errWrongRank)
	// After a failure, a hello would open a link by which the news never comes.
	if j.err == nil && j.sessions[session] == nil && j.handshakes[session].outcome == nil {
		if err = session.TrySend(j.greeting(frameHello, j.rank, p.rank)); err == nil {
			j.handshakes[session] = handshake{p, outcome}
		}
	}
	// At its host's address the port is the rank's, which may be too busy to read. The tree reports its death.
	known := j.routes[p.host] == session.Peer().Addr()
	j.mu.Unlock()
	if err != nil {
		return err
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for left := j.peerTimeout; ; {
		select {
		case err = <-outcome:
			return err
		case <-j.ctx.Done():
			return j.ctx.Err()
		case <-ticker.C:
			// Another program's endpoint may keep the session alive, and never answer.
			if left -= tick; left <= 0 && !known && j.abandon(session) {
				return fmt.Errorf("%v accepts a session, but has not answered as that rank for %v", session.Peer(), j.peerTimeout)
			}
		}
	}
}

// abandon aborts a session that this rank is greeting, unless the answer has just come. It takes the lock.
func (j *job) abandon(session srcp.Session) (abandoned bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if abandoned = j.handshakes[session].outcome != nil; abandoned {
		delete(j.handshakes, session)
		session.Abort(notARank)
	}
	return abandoned
}

// handshake is a session that is being greeted.
type handshake struct {
	peer *peer
	// outcome is set if this rank opened it.
	outcome chan<- error
}

const notARank = "this is a rank of a parallel job, to which you do not belong"

// onHandshake handles a message or event from a session that is no link yet.
func (j *job) onHandshake(m *srcp.Message) {
	if m.Event == srcp.EventOpened {
		j.screen(m.Session, m.From)
		return
	}
	n := j.handshakes[m.Session]
	delete(j.handshakes, m.Session)
	switch {
	case n.outcome != nil:
		n.outcome <- n.peer.onWelcome(m)
	case m.Event == srcp.EventData && (n.peer != nil || !j.onHello(m)):
		m.Session.Abort(notARank)
	}
}

// screen turns a stranger away before its first message, which could hold the memory that pieces need.
func (j *job) screen(session srcp.Session, from netip.AddrPort) {
	expected := false
	for rank, addr := range j.wiring.Ranks {
		if addr.Port() == from.Port() && j.peers[rank].state != linkOpen {
			if expected = true; slices.Contains(j.wiring.Candidates(j.rank, rank), from) {
				return
			}
		}
	}
	if !expected {
		session.Abort(notARank)
		return
	}
	// A rank's host may have gained an address since the start.
	go func() {
		if j.sleep(j.peerTimeout) {
			j.mu.Lock()
			defer j.mu.Unlock()
			if j.sessions[session] == nil && j.handshakes[session].peer == nil {
				session.Abort(notARank)
			}
		}
	}()
}

func (p *peer) onWelcome(m *srcp.Message) error {
	j, kind := p.job, frameWelcome
	if p.rank == j.rank {
		kind = frameHello
	}
	if !hmac.Equal(m.Data, j.greeting(kind, p.rank, j.rank)) {
		m.Session.Abort(notARank)
		return cmp.Or(m.Err, fmt.Errorf("%v: %w", m.From, errWrongRank))
	}
	j.routes[p.host] = m.From.Addr()
	p.open(m.Session)
	return nil
}

// onHello reports whether the message is a hello from a rank that has no link yet.
func (j *job) onHello(m *srcp.Message) bool {
	var h header
	_, err := h.parse(m.Data)
	rank := int(h.source)
	if err != nil || rank <= j.rank || rank >= len(j.peers) || j.peers[rank].state == linkOpen || !hmac.Equal(m.Data, j.greeting(frameHello, rank, j.rank)) {
		return false
	}
	p := &j.peers[rank]
	if m.Session.TLS() == nil {
		p.welcome(m.Session)
	} else {
		j.handshakes[m.Session] = handshake{peer: p}
		go p.verify(m.Session, p.certifiedAddress(m.Session))
	}
	return true
}

// certifiedAddress chooses the address of the rank that its certificate must bear. That need not
// be the session's, which the rank's kernel chose.
func (p *peer) certifiedAddress(session srcp.Session) string {
	candidates, shown := p.job.wiring.Candidates(p.job.rank, p.rank), session.TLS().PeerCertificates
	name := func(addr netip.AddrPort) string { return addr.Addr().WithZone("").String() }
	borne := slices.IndexFunc(candidates, func(c netip.AddrPort) bool { return len(shown) > 0 && shown[0].VerifyHostname(name(c)) == nil })
	if borne >= 0 {
		return name(candidates[borne])
	}
	return name(candidates[max(slices.Index(candidates, session.Peer()), 0)])
}

// verify welcomes a session that passes the checks for a server. One that fails is not the
// rank's, or not its last try, so the job goes on. It takes the lock.
func (p *peer) verify(session srcp.Session, name string) {
	j := p.job
	err := session.VerifyServer(j.ctx, name)
	j.mu.Lock()
	defer j.mu.Unlock()
	alive := j.handshakes[session].peer == p
	delete(j.handshakes, session)
	if err != nil {
		p.refusal = err
	}
	if err != nil || !alive || p.state == linkOpen || j.err != nil {
		session.Abort(notARank)
		return
	}
	p.welcome(session)
	j.wake()
}

func (p *peer) welcome(session srcp.Session) {
	p.noteSent(session.TrySend(p.job.greeting(frameWelcome, p.job.rank, p.rank)))
	p.open(session)
}
