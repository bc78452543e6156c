package srcpgrpc

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

const (
	retryMethod = "method"
	retryLimit  = 30 * time.Second
)

func serveStreams(t *testing.T, address string, handle rpc.StreamHandler) (s *rpc.Server, bound string) {
	t.Helper()
	s = rpc.NewServer(rpc.ServerConfig{})
	s.HandleStream(retryMethod, handle)
	at, err := s.Listen(address)
	testkit.Must(t, err)
	served := make(chan error)
	go func() { served <- s.Serve() }()
	t.Cleanup(func() { testkit.MustAll(t, s.Close(), <-served) })
	return s, at.String()
}

// echoAll answers once, with all the messages joined.
func echoAll(s *rpc.Stream) error {
	for all := []byte{}; ; {
		msg, err := s.Recv()
		if errors.Is(err, io.EOF) {
			return s.Send(all)
		} else if err != nil {
			return err
		}
		all = append(all, msg...)
	}
}

func openRetryStream(t *testing.T, address string) *retryStream {
	t.Helper()
	conn, err := NewClient(address, srcp.Config{})
	testkit.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	options := callOptions{limits: defaultLimits, waitForReady: true}
	r := &retryStream{call: &clientCall{conn: conn, ctx: testkit.Within(t, retryLimit), method: retryMethod, options: options}}
	testkit.Must(t, r.open())
	return r
}

// openRefusedStream returns a stream that a server has turned away, and which has yet to notice. A successor runs echoAll.
func openRefusedStream(t *testing.T) *retryStream {
	t.Helper()
	started, release := make(chan struct{}), make(chan struct{})
	old, address := serveStreams(t, "127.0.0.1:0", func(*rpc.Stream) error {
		started <- struct{}{}
		<-release
		return nil
	})
	r := openRetryStream(t, address)
	testkit.Receive(t, started, retryLimit)
	stopped := make(chan error)
	go func() { stopped <- old.Shutdown(r.call.ctx) }()
	testkit.Poll{Interval: time.Millisecond, Limit: retryLimit}.Until(t, "the server is shutting down", func() bool {
		_, err := old.Listen(address)
		return errors.Is(err, rpc.ErrClosed)
	})
	testkit.Must(t, r.open())
	refused := r.current.Load()
	<-refused.Context().Done()
	testkit.ErrorIs(t, refused.Err(), rpc.ErrShuttingDown)
	close(release)
	testkit.Must(t, <-stopped)
	serveStreams(t, address, echoAll)
	return r
}

// dropped is a send that succeeds on the stream that is current now, as one does just before a refusal arrives.
// It runs meanwhile before it returns. On any other stream it is Send.
func dropped(r *retryStream, meanwhile func(*rpc.Stream)) sendFunc {
	refused := r.current.Load()
	return func(s *rpc.Stream, msg []byte) error {
		if s != refused {
			return s.Send(msg)
		}
		meanwhile(s)
		return nil
	}
}

func wantEcho(t *testing.T, r *retryStream, want string) {
	t.Helper()
	testkit.Must(t, r.send((*rpc.Stream).SendAndClose, nil))
	got, err := r.Recv()
	testkit.Must(t, err)
	testkit.Equal(t, "the messages that arrived", string(got), want)
}

func TestAnAnsweredStreamKeepsNoCopies(t *testing.T) {
	_, address := serveStreams(t, "127.0.0.1:0", func(s *rpc.Stream) error {
		_, err := s.Recv()
		return errors.Join(err, s.Send(nil), echoAll(s))
	})
	r := openRetryStream(t, address)
	testkit.Must(t, r.send((*rpc.Stream).Send, []byte("before")))
	testkit.Equal(t, "the copies before the answer", len(r.kept), 1)
	_, err := r.Recv()
	testkit.MustAll(t, err, r.send((*rpc.Stream).Send, []byte("after")))
	testkit.Equal(t, "the copies after it", len(r.kept), 0)
	wantEcho(t, r, "after")
}

func TestABlockedSendDoesNotHoldUpTheReceiver(t *testing.T) {
	_, address := serveStreams(t, "127.0.0.1:0", func(s *rpc.Stream) error { return s.Send(nil) })
	r, received := openRetryStream(t, address), make(chan error, 1)
	testkit.Must(t, r.send(func(*rpc.Stream, []byte) error {
		go func() {
			_, err := r.Recv()
			received <- err
		}()
		return testkit.Receive(t, received, retryLimit)
	}, nil))
}

func TestASendThatARetryOvertakesArrivesOnceAndInOrder(t *testing.T) {
	r := openRefusedStream(t)
	testkit.Must(t, r.send(dropped(r, func(*rpc.Stream) {}), []byte("a")))
	// The receiver begins again while the second send is under way.
	overtaken := dropped(r, func(s *rpc.Stream) { testkit.Equal(t, "begun again", r.reopen(s), true) })
	testkit.Must(t, r.send(overtaken, []byte("b")))
	wantEcho(t, r, "ab")
}

func TestANewStreamTakesNoSendUntilTheCopiesAreRepeated(t *testing.T) {
	r := openRefusedStream(t)
	refused := r.current.Load()
	testkit.Must(t, r.send(func(s *rpc.Stream, msg []byte) error {
		if s == refused {
			return nil
		}
		testkit.Equal(t, "the new stream is in use", r.current.Load() == s, false)
		return s.Send(msg)
	}, []byte("a")))
	testkit.Must(t, r.send((*rpc.Stream).Send, []byte("b")))
	wantEcho(t, r, "ab")
}

func TestAStreamBeginsAgainOnlyWithAllItsMessages(t *testing.T) {
	const most = mostKept - keptOverhead
	r := openRefusedStream(t)
	testkit.Must(t, r.send(dropped(r, func(*rpc.Stream) {}), make([]byte, most)))
	wantEcho(t, r, string(make([]byte, most)))

	r = openRefusedStream(t)
	testkit.Must(t, r.send(dropped(r, func(*rpc.Stream) {}), make([]byte, most+1)))
	testkit.ErrorIs(t, r.send((*rpc.Stream).Send, nil), io.EOF)
	_, err := r.Recv()
	testkit.ErrorIs(t, err, rpc.ErrShuttingDown)
}
