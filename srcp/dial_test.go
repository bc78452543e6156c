package srcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/protocol/engine"
)

func TestInterleave(t *testing.T) {
	var peers []netip.AddrPort
	for text := range strings.FieldsSeq("[fd77::1]:1 [fd77::2]:1 [fd77::1]:1 [fd77::3]:1 10.0.0.1:1 10.0.0.2:1") {
		peers = append(peers, netip.MustParseAddrPort(text))
	}
	if got := fmt.Sprint(interleave(peers)); got != "[[fd77::1]:1 10.0.0.1:1 [fd77::2]:1 10.0.0.2:1 [fd77::3]:1]" {
		t.Fatal(got)
	}
}

func TestDialRacesAddresses(t *testing.T) {
	// Twelve silent addresses, tried in turn for 2 s each, would outlast the context.
	config := Config{Key: NewKey(), MaxPeers: 1}
	var silent []*net.UDPConn
	var peers []netip.AddrPort
	for range 12 {
		conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		silent, peers = append(silent, conn), append(peers, netip.MustParseAddrPort(conn.LocalAddr().String()))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	// The first address answers only once the last has been tried, so it must not have been given up.
	listening := make(chan *Listener, 1)
	go func() {
		_, err := silent[len(silent)-1].Read(make([]byte, 100))
		_ = silent[0].Close()
		l, failed := ListenStream(peers[0].String(), config)
		if err = errors.Join(err, failed); err != nil {
			t.Error(err)
		}
		listening <- l
	}()
	// With a key, ICMP from the moment between the two sockets is not believed.
	c, err := dialPeers(ctx, "", peers, &config, false)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = c.Close(), (<-listening).Close()
	if c.addr != peers[0] {
		t.Fatalf("the stream is to %v, want %v", c.addr, peers[0])
	}
}

func TestLingerBudgetBoundsARunOfCloses(t *testing.T) {
	var budget lingerBudget
	var now engine.Time
	for range 1000 {
		// Timers are late, and closing takes time too.
		if wait := budget.grant(now); wait > 0 {
			now = now.Add(wait + freeLinger)
			budget.charge(now, wait+freeLinger)
		}
		now = now.Add(100 * time.Microsecond)
	}
	if took := time.Duration(now); took > 2*time.Second {
		t.Errorf("a thousand dead peers took %v", took)
	}
	if wait := budget.grant(now.Add(lingerRefill * lingerBurst)); wait != lingerBurst/2 {
		t.Errorf("after a rest, Close gets %v", wait)
	}
}

// Many Closes have left this one a few milliseconds. It changes the process's budget, and so is not parallel.
func TestCloseForgivesAPeerThatIsBrieflyDescheduled(t *testing.T) {
	l, err := ListenStream("127.0.0.1:0", Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	c, err := Dial(t.Context(), l.Addr().String(), Config{})
	if err != nil {
		t.Fatal(err)
	}
	l.node.Lock()
	defer l.node.Unlock()
	lingering.charge(clock(), time.Hour)
	lingering.charge(clock(), -leastSilence/2)
	defer lingering.charge(clock(), -lingerBurst)
	if err := c.Close(); err != nil {
		t.Error(err)
	}
}
