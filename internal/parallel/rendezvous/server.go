package rendezvous

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/srcp/srcp/srcp"
)

const (
	// linger is how long a server whose ranks disagree stays to tell the latecomers.
	linger = time.Second
	// replyTime limits the wait for room to reply, and for the replies to be acknowledged.
	replyTime = 5 * time.Second
)

// Server gathers a job's ranks. When all have come it starts afresh, for the next
// program of a script. It is safe for concurrent use.
type Server struct {
	endpoint *srcp.Endpoint
	job      string
	size     int
	stopped  chan struct{}

	mu      sync.Mutex
	waiting map[int]*guest
	ranks   map[srcp.Session]int
	// timer ends the wait at deadline, which is that of the least patient rank.
	timer    *time.Timer
	deadline time.Time
	// refusal, once set, is the answer to every rank. allTold is closed when as many
	// have had it as the job has.
	refusal string
	told    int
	allTold chan struct{}
	// aborter is the first rank to report an abort since the job was last wired, or nil.
	aborter *guest
}

type guest struct {
	request
	session srcp.Session
	from    netip.Addr
}

// Listen starts the server of a job. Of network it uses the key, the IP version and the logger.
func Listen(address, job string, size int, network srcp.Config) (*Server, error) {
	endpoint, err := srcp.Listen(address, control(network))
	if err != nil {
		return nil, err
	}
	s := &Server{
		endpoint: endpoint, job: job, size: size, stopped: make(chan struct{}),
		waiting: map[int]*guest{}, ranks: map[srcp.Session]int{}, allTold: make(chan struct{}),
	}
	go s.serve()
	return s, nil
}

// Addr returns the address at which the server listens.
func (s *Server) Addr() netip.AddrPort { return s.endpoint.AddrPort() }

// Exited says that a rank's process has ended, so that none need wait for it.
func (s *Server) Exited(rank int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refuseAll(fmt.Sprintf("rank %d exited without joining the job", rank))
}

// Aborter returns the rank that aborted the job. It is known before any other rank hears.
func (s *Server) Aborter() (rank int, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.aborter == nil {
		return 0, false
	}
	return s.aborter.Rank, true
}

// Linger waits a moment, if the start has failed, so that late ranks learn why.
func (s *Server) Linger() {
	select {
	case <-s.allTold:
	case <-time.After(linger):
	}
}

// Close stops the server once its replies have arrived.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), replyTime)
	defer cancel()
	// Rank 0 can have its reply, and be here, before the others' are sent.
	s.mu.Lock()
	s.reset()
	_ = s.endpoint.Shutdown(ctx) // A rank that missed its reply says so itself.
	s.mu.Unlock()
	<-s.stopped
}

func (s *Server) serve() {
	defer close(s.stopped)
	for {
		m, err := s.endpoint.Borrow(context.Background())
		if err != nil {
			return
		}
		s.mu.Lock()
		if m.Event == srcp.EventData {
			s.admit(m.Message)
		} else if rank, ok := s.ranks[m.Session]; ok {
			// Its launcher may start it again.
			delete(s.ranks, m.Session)
			delete(s.waiting, rank)
		}
		s.mu.Unlock()
		m.Release()
	}
}

func (s *Server) admit(m srcp.Message) {
	g := &guest{session: m.Session, from: m.From.Addr()}
	err := json.Unmarshal(m.Data, &g.request)
	_, repeated := s.ranks[m.Session]
	switch {
	case len(m.Data) == 0:
	case g.Version != version && g.Version != 0:
		g.refuse(fmt.Sprintf("the server speaks version %d of the job protocol, and this program %d: build all with one release", version, g.Version))
	case err != nil || g.Version == 0 || repeated:
		m.Session.Abort("this is an SRCP topology server, and that was no request to it")
	case subtle.ConstantTimeCompare([]byte(g.Job), []byte(s.job)) != 1:
		// The name is not given away, since srcprun's is a secret.
		g.refuse("the server belongs to another job: give each job its own port in SRCP_SERVER, and its ranks one SRCP_JOB")
	case g.Abort:
		s.aborter = cmp.Or(s.aborter, g)
		g.refuse("the job is over")
	default:
		if disagreement := s.disagreement(g); disagreement != "" {
			s.refuseAll(disagreement)
		}
		s.enrol(g)
	}
}

func (s *Server) disagreement(g *guest) string {
	if g.Size != s.size || g.Rank < 0 || g.Rank >= s.size {
		return fmt.Sprintf("rank %d expects %d ranks, but the job has %d", g.Rank, g.Size, s.size)
	}
	if twin := s.waiting[g.Rank]; twin != nil {
		return fmt.Sprintf("two processes are rank %d, at %v and at %v", g.Rank, twin.from, g.from)
	}
	// Those who wait agree, so any one speaks for all.
	for _, other := range s.waiting {
		if g.Topology != other.Topology {
			return fmt.Sprintf("rank %d has the topology %q, but rank %d has %q", g.Rank, g.Topology, other.Rank, other.Topology)
		}
		if g.ByteOrder != other.ByteOrder {
			return fmt.Sprintf("ranks %d and %d run on machines of different byte order", g.Rank, other.Rank)
		}
		break
	}
	return ""
}

func (s *Server) enrol(g *guest) {
	if s.refusal != "" {
		s.tell(g)
		return
	}
	s.waiting[g.Rank], s.ranks[g.session] = g, g.Rank
	if len(s.waiting) == s.size {
		s.wire()
	} else if deadline := time.Now().Add(g.Patience); s.timer == nil {
		s.deadline, s.timer = deadline, time.AfterFunc(g.Patience, s.expire)
	} else if deadline.Before(s.deadline) {
		s.deadline = deadline
		s.timer.Reset(g.Patience)
	}
}

func (s *Server) wire() {
	s.aborter = nil
	wiring := Wiring{Token: rand.Text()}
	wiring.locate(s.waiting, addressesOf(localNetworks()))
	text := encode(reply{Wiring: wiring})
	for _, g := range s.waiting {
		g.send(text)
	}
	s.reset()
}

func (s *Server) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer == nil || time.Now().Before(s.deadline) {
		return
	}
	var missing []int
	for rank := range s.size {
		if s.waiting[rank] == nil {
			missing = append(missing, rank)
		}
	}
	s.refuseAll(fmt.Sprintf("timed out waiting for %s of %d: see that all start, with the same key, or raise SRCP_START_TIMEOUT", nameRanks(missing), s.size))
}

func (s *Server) refuseAll(refusal string) {
	if s.refusal == "" {
		s.refusal = refusal
	}
	for _, g := range s.waiting {
		s.tell(g)
	}
	s.reset()
}

func (s *Server) tell(g *guest) {
	g.refuse(s.refusal)
	if s.told++; s.told == s.size {
		close(s.allTold)
	}
}

func (s *Server) reset() {
	clear(s.waiting)
	clear(s.ranks)
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

func (g *guest) refuse(refusal string) { g.send(encode(reply{Refusal: refusal})) }

func (g *guest) send(text []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), replyTime)
	defer cancel()
	_ = g.session.Send(ctx, text) // The other ranks name one that is gone.
}

func encode[T request | reply](message T) []byte {
	text, _ := json.Marshal(message) // Neither type can fail.
	return text
}
