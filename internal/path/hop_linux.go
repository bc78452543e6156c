//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/protocol/packet"
	"github.com/srcp/srcp/internal/route/netinfo"
)

const (
	// refreshGap is the least time between two looks at a route. A busy host
	// changes some neighbour entry all the time.
	refreshGap = 20 * time.Millisecond
	// refreshAge is the most, while the route is in use. It catches what the
	// kernel does not announce: a learnt MTU, an interface that another process
	// has let go. The clock is read on every refreshUses-th use.
	refreshAge  = 2 * time.Second
	refreshUses = 64
	// callUses is the same for seeing whether a daemon has started, which costs less.
	callUses = 4
)

type hopKey struct{ local, remote netip.Addr }

// hop is what the routes between two IP addresses share.
type hop struct {
	hopKey
	users int
	info  *packet.RouteInfo
	// At most one of port and daemon is set. With neither, packets go by the socket.
	port       *port
	template   frame.Template
	daemon     *daemonPort
	descriptor ipc.Descriptor
	// fastSize is the largest packet that fits the one that is set.
	fastSize int
	zeroCopy bool
	// lonely is set if a daemon would be used, and there is none.
	lonely bool
	// petition is what the daemon was asked, and verdict its answer when last read.
	petition *petition
	verdict  *ipc.Verdict
	// The link is the last that led to the peer. trouble is why nothing can be
	// sent, if that is known.
	linkIndex int
	linkName  string
	trouble   string
	// refused is set from a refusal by the socket until no trouble is found.
	refused bool

	// generation is the host's, and news the relay's, at the last look.
	generation, news uint64
	refreshedAt      time.Time
	uses             uint
}

// overruled reports whether the daemon has come, gone or spoken since the last look.
func (h *hop) overruled(r *relay) bool {
	return r != nil && (h.news != r.news.Load() || h.petition != nil && h.petition.verdict.Load() != h.verdict)
}

// refresh asks the kernel about h. It returns an error only if a fast path was
// the right medium and could not be set up; h works even then.
func (s *Set) refresh(h *hop) (err error) {
	h.generation, h.refreshedAt, h.port, h.daemon = s.host.generation.Load(), time.Now(), nil, nil
	if h.lonely = false; s.relay != nil {
		h.news = s.relay.news.Load()
	}
	if h.petition != nil {
		h.verdict = h.petition.verdict.Load()
	}
	info := packet.RouteInfo{MaxSize: payloadSize(h.remote, assumedMTU)}
	if h.info != nil {
		info.MaxSize = h.info.MaxSize
	}
	answers := s.host.lookUp(h.refreshedAt, h.hopKey)
	if h.refused {
		answers = newLookup(s.host.namespace, h.hopKey) // The kernel has just shown that it knows better.
	}
	r, failed := answers.route()
	// IPv6 finds a route even from an address that has gone.
	if h.trouble = ""; failed != nil || h.refused {
		h.trouble = s.diagnose(h)
	}
	h.refused = h.trouble != ""
	s.socket.anySource = h.refused && s.config.Dialled
	if failed == nil {
		h.linkIndex, h.linkName = r.Link.Index, r.Link.Name
	}
	switch {
	case h.trouble != "":
		info.Reason = h.trouble
	case failed != nil && s.config.Mode == UDP:
		info.Reason = fmt.Sprintf("%s; %v", udpRequested, failed)
	case failed != nil:
		info.Reason = failed.Error()
	default:
		info.MaxSize = payloadSize(h.remote, r.MTU)
		info.Reason, err = s.chooseMedium(h, r, answers)
	}
	if h.port != nil || h.daemon != nil {
		if info.Medium = packet.XDP; h.daemon != nil {
			info.Medium = packet.Daemon
		}
		if s.bulkBySocket(h.zeroCopy) {
			info.Reason += ", with bulk through the socket"
		} else {
			info.MaxSize = min(info.MaxSize, h.fastSize)
		}
	}
	if lack := s.socket.shortfall(h.remote); lack.reason != "" {
		if info.Reason += "; " + lack.reason; lack.fragments && !r.Local {
			info.MaxSize = min(info.MaxSize, unprobedSize)
		}
	}
	// The port is steered for all peers, whatever keeps us from sending to this one.
	if h.port == nil && !r.Local && (s.config.Mode == Auto || s.config.Mode == XDP) {
		info.SocketOnly = answers.mayNeedIPsec()
	}
	if h.info == nil || *h.info != info {
		h.info = &info
		logRoute(s.config.Logger, h.remote, h.info)
	}
	return err
}

// chooseMedium gives h a fast path if it can have one, and says why or why not.
func (s *Set) chooseMedium(h *hop, r netinfo.Route, answers *lookup) (reason string, err error) {
	if s.config.Mode == UDP {
		return udpRequested, nil
	}
	if s.connected.Load() != nil {
		return handedOver, nil
	}
	if named := s.config.Interface; !r.Local && named != "" && named != r.Link.Name {
		return fmt.Sprintf("the peer is reached through %s, not %s", r.Link.Name, named), nil
	}
	if obstacle := answers.obstacle(); obstacle != "" {
		return obstacle, nil
	}
	if s.relay == nil {
		return s.throughPort(h, r, answers)
	}
	p, absence := s.daemonPort(h.patience())
	if h.lonely = p == nil && s.fast.Load() == nil; s.leavesAlone(r.Link) {
		if p == nil {
			return absence.Error(), nil
		}
		return s.throughDaemon(h, r.Link, p)
	}
	// Where both fail, a daemon that is there is the likelier remedy.
	switch reason, err = s.throughPort(h, r, answers); {
	case err == nil, errors.Is(absence, ipc.ErrAbsent), portswitch.Suitable(r.Link) != nil:
		return reason, err
	case p != nil:
		return fmt.Sprintf("srcpd does not serve %s, and %s", r.Link.Name, reason), err
	}
	return fmt.Sprintf("%v; and %s", absence, reason), err
}

// throughPort is chooseMedium for AF_XDP in this process.
func (s *Set) throughPort(h *hop, r netinfo.Route, answers *lookup) (reason string, err error) {
	carrier, err := portswitch.Carrier(s.host.namespace, r.Link)
	if err != nil {
		if s.fast.Load() != nil {
			return err.Error(), nil // Like any peer behind a second interface.
		}
		return err.Error(), err
	}
	p, err := s.portOn(carrier)
	if err != nil {
		return err.Error(), err
	}
	a := p.attachment
	if a.Link.Index != carrier.Index {
		return fmt.Sprintf("the peer is reached through %s, and AF_XDP is on %s", r.Link.Name, a.Link.Name), nil
	}
	local := netip.AddrPortFrom(h.local, s.local.Port())
	if err := p.claim(local, r.Link.Name, s.handler); err != nil {
		return err.Error(), err
	}
	flow, err := answers.flow()
	if err != nil {
		return err.Error(), nil
	}
	flow.SrcPort = local.Port()
	h.template = frame.NewTemplate(flow)
	h.port, h.fastSize, h.zeroCopy = p, a.MaxFrame-h.template.HeaderLen(), a.ZeroCopy
	return a.String(), nil
}
