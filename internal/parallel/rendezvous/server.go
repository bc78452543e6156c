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
	waiting map[int]*applicant
	ranks   map[srcp.Session]int
	// timer ends the wait at deadline, which is the earliest of the ranks'.
	timer    *time.Timer
	deadline time.Time
	// refusal, once set, is the answer to every rank. allTold is closed when as many
	// have had it as the job has.
	refusal string
	told    int
	allTold chan struct{}
	// aborter is the first rank to report an abort since the job was last wired, or nil.
	aborter *applicant
}

// applicant is a rank that has sent its request.
type applicant struct {
	request
	session srcp.Session
	from    netip.Addr
}

// Listen starts the server of a job. Of network it uses the keys or certificates, the IP version and the logger.
func Listen(address, job string, size int, network srcp.Config) (*Server, error) {
	endpoint, err := srcp.Listen(address, control(network))
	if err != nil {
		return nil, err
	}
	s := &Server{
		endpoint: endpoint, job: job, size: size, stopped: make(chan struct{}),
		waiting: map[int]*applicant{}, ranks: map[srcp.Session]int{}, allTold: make(chan struct{}),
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
	a := &applicant{session: m.Session, from: m.From.Addr()}
	err := json.Unmarshal(m.Data, &a.request)
	_, repeated := s.ranks[m.Session]
	switch {
	case len(m.Data) == 0:
	case a.Version != version && a.Version != 0:
		a.refuse(fmt.Sprintf("the server speaks version %d of the job protocol, and this program %d: build all with one release", version, a.Version))
	case err != nil || a.Version == 0 || repeated:
		m.Session.Abort("this is an SRCP topology server, and that was no request to it")
	case subtle.ConstantTimeCompare([]byte(a.Job), []byte(s.job)) != 1:
		// The name is not given away, since srcprun's is a secret.
		a.refuse("the server belongs to another job: give each job its own port in SRCP_SERVER, and its ranks one SRCP_JOB")
	case a.Abort:
		s.aborter = cmp.Or(s.aborter, a)
		a.refuse("the job is over")
	default:
		if disagreement := s.disagreement(a); disagreement != "" {
			s.refuseAll(disagreement)
		}
		s.enrol(a)
	}
}

func (s *Server) disagreement(a *applicant) string {
	if a.Size != s.size || a.Rank < 0 || a.Rank >= s.size {
		return fmt.Sprintf("rank %d expects %d ranks, but the job has %d", a.Rank, a.Size, s.size)
	}
	if twin := s.waiting[a.Rank]; twin != nil {
		return fmt.Sprintf("two processes are rank %d, at %v and at %v", a.Rank, twin.from, a.from)
	}
	// Those who wait agree, so any one speaks for all.
	for _, other := range s.waiting {
		if a.Topology != other.Topology {
			return fmt.Sprintf("rank %d has the topology %q, but rank %d has %q", a.Rank, a.Topology, other.Rank, other.Topology)
		}
		if a.ByteOrder != other.ByteOrder {
			return fmt.Sprintf("ranks %d and %d run on machines of different byte order", a.Rank, other.Rank)
		}
		break
	}
	return ""
}

func (s *Server) enrol(a *applicant) {
	if s.refusal != "" {
		s.tell(a)
		return
	}
	s.waiting[a.Rank], s.ranks[a.session] = a, a.Rank
	if len(s.waiting) == s.size {
		s.wire()
	} else if deadline := time.Now().Add(a.Timeout); s.timer == nil {
		s.deadline, s.timer = deadline, time.AfterFunc(a.Timeout, s.expire)
	} else if deadline.Before(s.deadline) {
		s.deadline = deadline
		s.timer.Reset(a.Timeout)
	}
}

func (s *Server) wire() {
	s.aborter = nil
	wiring := Wiring{Token: rand.Text()}
	wiring.locate(s.waiting, addressesOf(localNetworks()))
	text := encode(reply{Wiring: wiring})
	for _, a := range s.waiting {
		a.send(text)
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
	for _, a := range s.waiting {
		s.tell(a)
	}
	s.reset()
}

func (s *Server) tell(a *applicant) {
	a.refuse(s.refusal)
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

func (a *applicant) refuse(refusal string) { a.send(encode(reply{Refusal: refusal})) }

func (a *applicant) send(text []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), replyTime)
	defer cancel()
	_ = a.session.Send(ctx, text) // The other ranks name one that is gone.
}

func encode[T request | reply](message T) []byte {
	text, _ := json.Marshal(message) // Neither type can fail.
	return text
}
