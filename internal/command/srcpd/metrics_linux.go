package srcpd

import (
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// family is the metrics of one name.
type family struct {
	*prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("srcpd_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("srcpd_"+name+"_total", help, labels, nil), prometheus.CounterValue}
}

// traffic is the families of an ipc.Counters.
type traffic struct{ packets, bytes, drops family }

func newTraffic(prefix, whose string, labels ...string) traffic {
	and := func(label string) []string { return slices.Concat(labels, []string{label}) }
	return traffic{
		counter(prefix+"packets", "Packets carried for "+whose+".", and("direction")...),
		counter(prefix+"bytes", "Bytes carried for "+whose+", without UDP and IP headers.", and("direction")...),
		counter(prefix+"drops", "Packets that the daemon discarded for "+whose+".", and("reason")...),
	}
}

var (
	buildInfo = gauge("build_info", "Always 1; the label is the daemon's version.", "version")

	interfaceUp       = gauge("interface_up", "Whether the interface is attached and up.", "interface")
	interfaceDriver   = gauge("interface_driver_mode", "Whether the XDP program runs in the driver.", "interface")
	interfaceZeroCopy = gauge("interface_zero_copy", "Whether the interface's AF_XDP sockets are zero-copy.", "interface")
	interfaceQueues   = gauge("interface_queues", "Receive queues with an AF_XDP socket.", "interface")
	interfaceDrops    = counter("interface_drops", "Frames lost between AF_XDP and the driver, since attaching.", "interface", "direction")

	clientCount  = gauge("clients", "Attached clients.")
	refusalCount = counter("refusals", "Clients that were turned away or thrown out.")
	portRefusals = counter("port_refusals", "Ports that clients added, and whose packets are not carried.")
	totalTraffic = newTraffic("", "all clients, present and past")

	clientLabels          = []string{"id", "pid", "user", "port"}
	clientTraffic         = newTraffic("client_", "one client", clientLabels...)
	clientPorts           = gauge("client_added_ports", "Ports that the client has added and not removed.", clientLabels...)
	clientRetransmissions = counter("client_retransmissions", "Packets that the client says it has sent again, on any path.", clientLabels...)
	clientRoundTrip       = gauge("client_round_trip_seconds", "The client's smoothed round trip to the peer that it measured last.", clientLabels...)
)

// collector makes each scrape from one snapshot, so a client's series end with it.
type collector func() ipc.Status

// Describe leaves the collector unchecked, since its families come and go with clients.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c collector) Collect(metrics chan<- prometheus.Metric) {
	status, s := c(), scrape(metrics)
	s.put(buildInfo, 1, status.Version)
	for _, i := range status.Interfaces {
		s.put(interfaceUp, oneIf(i.Serving), i.Name)
		s.put(interfaceDriver, oneIf(i.Mode == "driver"), i.Name)
		s.put(interfaceZeroCopy, oneIf(i.ZeroCopy), i.Name)
		s.put(interfaceQueues, float64(i.Queues), i.Name)
		s.put(interfaceDrops, float64(i.ReceiveDrops), i.Name, "received")
		s.put(interfaceDrops, float64(i.SendDrops), i.Name, "sent")
	}
	s.put(clientCount, float64(len(status.Clients)))
	s.put(refusalCount, float64(status.Refused))
	s.put(portRefusals, float64(status.RefusedPorts))
	s.putTraffic(totalTraffic, status.Totals)
	for _, client := range status.Clients {
		labels := []string{strconv.FormatUint(client.ID, 10), strconv.Itoa(client.PID), client.User, strconv.Itoa(int(client.Port))}
		s.putTraffic(clientTraffic, client.Counters, labels...)
		s.put(clientPorts, float64(client.AddedPorts), labels...)
		s.put(clientRetransmissions, float64(client.Retransmissions), labels...)
		// A zero would pass for a measurement.
		if client.RoundTrip > 0 {
			s.put(clientRoundTrip, client.RoundTrip.Seconds(), labels...)
		}
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) put(f family, value float64, labels ...string) {
	valid := make([]string, len(labels))
	for i, label := range labels {
		valid[i] = printable(label)
	}
	s <- prometheus.MustNewConstMetric(f.Desc, f.kind, value, valid...)
}

func (s scrape) putTraffic(t traffic, c ipc.Counters, labels ...string) {
	put := func(f family, label string, value uint64) {
		s.put(f, float64(value), slices.Concat(labels, []string{label})...)
	}
	put(t.packets, "sent", c.PacketsSent)
	put(t.packets, "received", c.PacketsReceived)
	put(t.bytes, "sent", c.BytesSent)
	put(t.bytes, "received", c.BytesReceived)
	for _, drop := range byReason(c.Drops) {
		put(t.drops, drop.reason, drop.packets)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
