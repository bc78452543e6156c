package rendezvous

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/srcp"
)

const (
	// Hosts limit their ICMP errors to one a second, so quicker retries would go unanswered.
	firstRetry, lastRetry = 20 * time.Millisecond, time.Second
	// grace is the wait, past the deadline, for the server to say who is missing.
	grace = 2 * time.Second
	// reportTime limits how long a server that does not answer can delay an abort.
	reportTime = 2 * time.Second
)

// Address is where a server is.
type Address struct {
	Host string
	Port uint16
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// Bind returns the address at which a process of the job listens on a port: every
// address of its host, unless the server's says that the job is on one machine. A name
// does not say so, since a host's own often leads to loopback.
func (a Address) Bind(port uint16) string {
	host := ""
	if ip, err := netip.ParseAddr(a.Host); err == nil && ip.IsLoopback() {
		host = a.Host
	}
	return Address{host, port}.String()
}

// Join waits until the whole job has reached the server, which may start later than
// this rank, and at most a little past deadline.
func Join(ctx context.Context, server Address, me Member, deadline time.Time, network srcp.Config) (Wiring, error) {
	c := newClient(server, me, deadline, network)
	limited, cancel := context.WithDeadline(ctx, deadline.Add(grace))
	defer cancel()
	for attempt, pause := 0, firstRetry; ; attempt, pause = attempt+1, min(2*pause, lastRetry) {
		answer, err := c.ask(limited, attempt)
		switch {
		case err == nil && answer.Refusal != "":
			return Wiring{}, errors.New(printable.Line(answer.Refusal))
		case err == nil:
			return answer.Wiring, nil
		case ctx.Err() != nil:
			return Wiring{}, fmt.Errorf("waiting for the other ranks: %w", context.Cause(ctx))
		case errors.Is(err, srcp.ErrKey):
			return Wiring{}, fmt.Errorf("give every rank the same SRCP_KEY_FILE: %w", err)
		case errors.Is(err, errNoServer), errors.Is(err, srcp.ErrTLS):
			return Wiring{}, fmt.Errorf("%v: %w", server, err)
		case time.Until(deadline) <= 0:
			return Wiring{}, fmt.Errorf("timed out waiting for rank 0, whose server should be at %v: %w", server, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(pause, time.Until(deadline))):
		}
	}
}

// ReportAbort returns once the server knows that this rank is ending the job, or cannot be told.
func ReportAbort(server Address, me Member, network srcp.Config) {
	c := newClient(server, me, time.Now().Add(reportTime), network)
	c.abort = true
	ctx, cancel := context.WithDeadline(context.Background(), c.deadline)
	defer cancel()
	_, _ = c.ask(ctx, 0) // The job ends anyway, and at worst another rank gets the blame.
}

var errNoServer = errors.New("what answers there is not a topology server")

type client struct {
	network  srcp.Config
	server   Address
	me       Member
	deadline time.Time
	family   string
	abort    bool
	networks []netip.Prefix
}

func newClient(server Address, me Member, deadline time.Time, network srcp.Config) *client {
	network, _ = network.ForServer(server.String()) // An Address is well formed.
	c := &client{server: server, me: me, deadline: deadline, network: control(network), family: "ip"}
	if server.Bind(0) == ":0" {
		c.networks = localNetworks()
	}
	if network.IPVersion != 0 {
		c.family += strconv.Itoa(network.IPVersion)
	}
	return c
}

// ask looks the name up each time, since a pod's appears only when the pod does.
func (c *client) ask(ctx context.Context, attempt int) (answer reply, err error) {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, c.family, c.server.Host)
	if err != nil {
		return answer, err
	}
	to := netip.AddrPortFrom(ips[attempt%len(ips)].Unmap(), c.server.Port)
	endpoint, err := srcp.Listen(c.server.Bind(0), c.network)
	if err != nil {
		return answer, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		_ = endpoint.Shutdown(ctx) // Any failure has been returned.
	}()
	// The request's Timeout counts from its arrival, so it is sent only once the server is there.
	if err := endpoint.Send(ctx, nil, to); err != nil {
		return answer, err
	}
	if err := endpoint.FlushPeer(ctx, to); err != nil {
		return answer, err
	}
	order := fmt.Sprintf("%x", binary.NativeEndian.AppendUint16(nil, 1))
	addrs := addressesOf(c.networks[:min(len(c.networks), maxAddresses)])
	if err := endpoint.Send(ctx, encode(request{version, c.me, addrs, order, time.Until(c.deadline), c.abort}), to); err != nil {
		return answer, err
	}
	for {
		m, err := endpoint.Borrow(ctx)
		if err != nil {
			return answer, err
		}
		data := bytes.Clone(m.Data)
		m.Release()
		switch {
		case m.Event == srcp.EventOpened || m.From != to:
		case m.Event == srcp.EventData:
			return c.read(data, to.Addr())
		default:
			return answer, errors.New("the server has gone")
		}
	}
}

func (c *client) read(data []byte, server netip.Addr) (answer reply, err error) {
	if json.Unmarshal(data, &answer) != nil || answer.Refusal == "" && (len(answer.Ranks) != c.me.Size || len(answer.Hosts) != c.me.Size) {
		return answer, errNoServer
	}
	answer.server, answer.networks = server, c.networks
	for i, rank := range answer.Ranks {
		// The server saw the ranks of its own host, and its own names for links.
		if ip := rank.Addr(); ip.IsLoopback() && !server.IsLoopback() {
			answer.Ranks[i] = netip.AddrPortFrom(server, rank.Port())
		} else if ip.Zone() != "" {
			answer.Ranks[i] = netip.AddrPortFrom(ip.WithZone(server.Zone()), rank.Port())
		}
	}
	return answer, nil
}
