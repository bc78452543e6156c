//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/protocol/packet"
)

const (
	// discardPort is what a socket that must receive nothing is connected to. Nothing is sent there.
	discardPort = 9
	// acceptPause follows a failure to accept, which is for want of descriptors.
	acceptPause = 100 * time.Millisecond

	handedOver = "the listener has closed, and its port has gone to a successor"
)

// offer is a closed listener's wait for a successor. Until one asks, its streams keep the
// wildcard socket and the fast path, and cost nothing more.
type offer struct {
	listener *net.UnixListener
	// withdrawn is closed once the port is free anyway.
	withdrawn chan struct{}
	serving   sync.WaitGroup
}

// OfferPort lets a successor bind the Set's port. When one asks, another goroutine does
// the work through owner.
func (s *Set) OfferPort(owner Owner) {
	o := &offer{withdrawn: make(chan struct{})}
	var stat unix.Stat_t
	err := unix.Fstat(s.socket.fd, &stat)
	if err == nil {
		err = s.inNamespace(func() (err error) {
			o.listener, err = net.ListenUnix("unix", offerName(stat.Ino))
			return err
		})
	}
	if err != nil {
		s.warnOfPort(err)
		return
	}
	s.offer = o
	o.serving.Go(func() {
		for {
			successor, err := o.listener.AcceptUnix()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(acceptPause)
			default:
				s.serveSuccessor(o, successor, owner)
			}
		}
	})
}

// serveSuccessor shares the port only until the successor hangs up, because whoever binds
// it meanwhile could also connect to our peers, and so take their packets.
func (s *Set) serveSuccessor(o *offer, successor *net.UnixConn, owner Owner) {
	defer successor.Close()
	if !isOurUser(successor) {
		return
	}
	if !owner(s.handOver) {
		<-o.withdrawn
		return
	}
	_ = successor.SetDeadline(time.Now().Add(handoverPatience))
	_, _ = successor.Write([]byte{0})
	_, _ = successor.Read(make([]byte, 1))
	owner(func([]packet.Addr) { s.share(0) })
}

// isOurUser also admits root.
func isOurUser(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	var peer *unix.Ucred
	failed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return failed == nil && err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid())
}

// share sets SO_REUSEADDR on every socket. Where that fails, so does the next bind.
func (s *Set) share(on int) {
	_ = s.socket.set(unix.SOL_SOCKET, unix.SO_REUSEADDR, on)
	if c := s.connected.Load(); c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, connected := range c.byFD {
			_ = connected.set(unix.SOL_SOCKET, unix.SO_REUSEADDR, on)
		}
	}
}

func (o *offer) withdraw() {
	if o != nil {
		close(o.withdrawn)
		_ = o.listener.Close()
		o.serving.Wait()
	}
}

func (s *Set) warnOfPort(err error) {
	s.config.Logger.Warn("srcp: the port stays bound until its streams have ended", "address", s.local, "error", err)
}

// inNamespace runs f in the Set's network namespace, if that is known.
func (s *Set) inNamespace(f func() error) error {
	if s.host.namespace.Err() != nil {
		return f()
	}
	return s.host.namespace.Do(f)
}

// handOver gives each of the Routes to addrs a connected socket, which the kernel prefers
// to a successor's, and stops receiving anything else. The Set's own socket still sends.
func (s *Set) handOver(addrs []packet.Addr) {
	if s.share(1); s.connected.Load() != nil {
		return
	}
	c, err := s.connectAll(addrs)
	if err != nil {
		s.warnOfPort(err)
		return
	}
	s.connected.Store(c)
	s.poller.addSource(c.epoll)
	// The fast path is steered by port, so it goes with the port. srcpd sees that for itself.
	if p := s.fast.Load(); p != nil {
		p.disclaimAll()
	}
	for _, h := range s.hops {
		_ = s.refresh(h) // The socket cannot fail to be had.
	}
}

func (s *Set) connectAll(addrs []packet.Addr) (*connectedSockets, error) {
	c, err := newConnectedSockets()
	if err != nil {
		return nil, err
	}
	err = s.inNamespace(func() error {
		for _, addr := range addrs {
			if err := c.acquire(addr, s.local.Port()); err != nil {
				return fmt.Errorf("opening a socket for %v: %w", addr.Remote, err)
			}
		}
		return s.stopReceiving(addrs)
	})
	if err != nil {
		s.share(0)
		c.close()
		return nil, err
	}
	return c, nil
}

// stopReceiving connects the Set's socket to any of the host's addresses that will have it.
func (s *Set) stopReceiving(addrs []packet.Addr) (err error) {
	own := []netip.Addr{s.local.Addr()}
	if own[0].IsUnspecified() {
		own = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
		for _, addr := range addrs {
			own = append(own, addr.Local)
		}
	}
	for _, addr := range own {
		if err = unix.Connect(s.socket.fd, s.socket.sockaddr(netip.AddrPortFrom(addr, discardPort))); err == nil {
			break
		}
	}
	return err
}
