package daemon

import (
	"os"
	"sync/atomic"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// counters are a client's ipc.Counters. They are atomic so that Status can read
// them while workers count, and order nothing.
type counters struct {
	packetsSent, bytesSent, packetsReceived, bytesReceived atomic.Uint64
	ringFull, invalid, noRoute, notOwner                   atomic.Uint64
}

func (c *counters) addTo(sum *ipc.Counters) {
	sum.PacketsSent += c.packetsSent.Load()
	sum.BytesSent += c.bytesSent.Load()
	sum.PacketsReceived += c.packetsReceived.Load()
	sum.BytesReceived += c.bytesReceived.Load()
	sum.Drops.RingFull += c.ringFull.Load()
	sum.Drops.Invalid += c.invalid.Load()
	sum.Drops.NoRoute += c.noRoute.Load()
	sum.Drops.NotOwner += c.notOwner.Load()
}

// Status returns a snapshot, without holding up any packet.
func (d *Daemon) Status() ipc.Status {
	s := ipc.Status{PID: os.Getpid(), Version: d.config.Version, Started: d.started, Socket: d.config.Socket}
	for _, iface := range d.interfaces {
		s.Interfaces = append(s.Interfaces, iface.status())
	}
	for _, w := range d.workers {
		s.Workers = append(s.Workers, w.status())
	}
	d.registry.describe(&s)
	return s
}

func (iface *servedInterface) status() ipc.InterfaceStatus {
	iface.mu.Lock()
	defer iface.mu.Unlock()
	s := ipc.InterfaceStatus{Name: iface.name, Trouble: iface.trouble}
	if e := iface.egress; e != nil {
		s.Serving, s.Mode, s.ZeroCopy, s.Queues = iface.trouble == "", e.Mode.String(), e.ZeroCopy, len(e.Queues)
		s.AttachedTo = e.Link.Name
		s.ReceiveDrops, s.SendDrops = e.Drops()
	}
	return s
}

func (w *worker) status() ipc.WorkerStatus {
	return ipc.WorkerStatus{CPU: w.cpu, Queues: int(w.queueCount.Load()), Clients: int(w.clientCount.Load())}
}
