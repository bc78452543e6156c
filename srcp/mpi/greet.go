package mpi

import (
	"context"
	"crypto/subtle"
	"fmt"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/parallel/rendezvous"
	"github.com/srcp/srcp/srcp"
)

// greet opens a session with every rank, so that no send need wait for one, and every rank
// sees a death for itself. If it fails, it releases the job. It takes the lock.
func (j *job) greet(ctx context.Context, wiring rendezvous.Wiring) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.token = wiring.Token
	hello := header{kind: frameHello, envelope: envelope{pattern: pattern{source: int32(j.rank)}}}
	frame := append(make([]byte, headerSize), j.token...)
	hello.put(frame)
	for rank, addr := range wiring.Ranks {
		if j.peers[rank].addr, j.peers[rank].host = addr, wiring.Hosts[rank]; rank > j.rank {
			continue
		}
		if err := j.endpoint.SendTo(frame, addr); err != nil {
			j.fail(&RankError{rank, ErrDied, err.Error()})
		}
	}
	// A higher rank that dies before its hello has no session to fail.
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	go j.cancelWhenGreetingsStop(limited, cancel)
	stop := context.AfterFunc(limited, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		silent := slices.IndexFunc(j.peers, func(p peer) bool { return p.session == srcp.Session{} })
		if ctx.Err() != nil && j.greeted < len(j.peers) {
			j.fail(&RankError{j.rank, ErrAborted, context.Cause(ctx).Error()})
		} else if silent >= 0 {
			j.fail(&RankError{silent, ErrDied, fmt.Sprintf("nothing came from %v; a firewall must let UDP pass between all ranks", j.peers[silent].addr)})
		}
	})
	defer stop()
	err := j.await(func() bool { return j.greeted == len(j.peers) })
	if err != nil {
		_ = j.release()
	}
	return err
}

// greetingTime is longer than the others take to give up on a rank that they cannot reach.
const greetingTime = srcp.DefaultPeerTimeout + 5*time.Second

// cancelWhenGreetingsStop waits for greetingTime without a greeting. It counts ticks, which
// a process that is stopped or starved misses, so that its own absence is nobody's silence.
func (j *job) cancelWhenGreetingsStop(ctx context.Context, cancel func()) {
	defer cancel()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for silence, greeted := time.Duration(0), 0; silence < greetingTime; silence += time.Second {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		j.mu.Lock()
		if j.greeted > greeted {
			silence, greeted = 0, j.greeted
		}
		j.mu.Unlock()
	}
}

const notARank = "this is a rank of a parallel job, to which you do not belong"

// meet handles a message or event from a session that is no rank's yet.
func (j *job) meet(m *srcp.Message) {
	if m.Event == srcp.EventOpened {
		// Waiting for a stranger's first message would let it hold the memory that pieces need.
		if j.greeted == len(j.peers) {
			m.Session.Abort(notARank)
		}
		return
	}
	if m.Event != srcp.EventData {
		rank := slices.IndexFunc(j.peers, func(p peer) bool { return p.addr == m.From && p.session == srcp.Session{} })
		if rank >= 0 {
			j.peers[rank].onEnded(m.Err)
		}
		return
	}
	var h header
	token, err := h.parse(m.Data)
	if err != nil || h.kind != frameHello && h.kind != frameWelcome || j.greeted == len(j.peers) ||
		h.source < 0 || int(h.source) >= len(j.peers) || subtle.ConstantTimeCompare(token, []byte(j.token)) != 1 {
		m.Session.Abort(notARank)
		return
	}
	p := &j.peers[h.source]
	j.sessions[m.Session], p.session = p, m.Session
	// A rank waits for its own welcome too.
	if p.rank != j.rank || h.kind == frameWelcome {
		j.greeted++
	}
	if h.kind == frameHello {
		h.kind, h.source = frameWelcome, int32(j.rank)
		p.sendFrame(h, token)
	}
}
