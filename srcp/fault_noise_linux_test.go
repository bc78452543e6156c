//go:build linux && !srcp_portable

package srcp_test

import (
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

// faultEnough is how often a random fault must act on each side.
const faultEnough = 10

func TestLossOnTheWire(t *testing.T) {
	t.Parallel()
	faultEach(t, []int{1, 10, 30}, func(t *testing.T, percent int) {
		faultEach(t, faultAll, func(t *testing.T, c faultCase) {
			lan := c.lan(t, 2)
			lan.Lose(10 * percent)
			k := c.talk(t, lan.Hosts, srcp.Config{})
			k.onItsPath()
			k.until("both sides have repaired losses, and use full frames", func() bool {
				a, b := k.a.peer(t), k.b.peer(t)
				return min(a.Retransmissions, b.Retransmissions) >= faultEnough &&
					min(a.PacketSize, b.PacketSize) == c.payload(faultEthernet)
			})
			k.round()
			for _, e := range k.ends() {
				wantEqual(t, "the packet size after plain loss", e.peer(t).PacketSize, c.payload(faultEthernet))
			}
			k.finish()
			wantPositive(t, "frames dropped", lan.Affected())
		})
	})
}

func TestCorruptionOnTheWire(t *testing.T) {
	t.Parallel()
	faultEach(t, faultAll, func(t *testing.T, c faultCase) {
		lan := c.lan(t, 2)
		lan.Corrupt(100)
		k := c.talk(t, lan.Hosts, srcp.Config{})
		k.onItsPath()
		k.until("both sides have caught damage", func() bool {
			return min(k.a.Stats().Drops.Corrupt, k.b.Stats().Drops.Corrupt) >= faultEnough
		})
		k.finish()
		wantPositive(t, "frames damaged", lan.Affected())
	})
}

func TestDuplicationOnTheWire(t *testing.T) {
	t.Parallel()
	faultEach(t, []int{20, 100}, func(t *testing.T, percent int) {
		faultEach(t, faultAll, func(t *testing.T, c faultCase) {
			lan := c.lan(t, 2)
			lan.Duplicate(10 * percent)
			k := c.talk(t, lan.Hosts, srcp.Config{})
			k.onItsPath()
			k.until("both sides have dropped copies", func() bool {
				return min(k.a.Stats().Drops.Duplicate, k.b.Stats().Drops.Duplicate) >= faultEnough
			})
			k.finish()
			wantPositive(t, "frames copied", lan.Affected())
		})
	})
}

func TestAPartitionThatHeals(t *testing.T) {
	t.Parallel()
	faultEach(t, faultBoth, func(t *testing.T, c faultCase) {
		lan := c.lan(t, 2)
		k := c.talk(t, lan.Hosts, srcp.Config{})
		k.onItsPath()
		k.during(func() {
			lan.Cut()
			time.Sleep(5 * time.Second)
			wantPositive(t, "frames dropped", lan.Affected())
			lan.Heal()
		})
		k.onItsPath()
		wantEqual(t, "the packet size", k.a.peer(t).PacketSize, c.payload(faultEthernet))
		k.finish()
	})
}

func TestAPartitionThatLasts(t *testing.T) {
	t.Parallel()
	faultEach(t, faultBoth, func(t *testing.T, c faultCase) {
		lan := c.lan(t, 2)
		k := c.talk(t, lan.Hosts, faultWatchful)
		k.onItsPath()
		must(t, k.a.Flush(patient(t)))
		lan.Cut()
		must(t, k.a.post(k.b.addr, 1, 2, 3))
		wantPeerError(t, k.a.Flush(patient(t)), srcp.ErrPeerTimeout, k.b.addr, 3)
		expectNothing(t, k.b.Endpoint)
	})
}

// faultWatchful gives a peer up soon, but not one that a loaded machine delays.
var faultWatchful = srcp.Config{PeerTimeout: 3 * time.Second, KeepAlive: 200 * time.Millisecond}
