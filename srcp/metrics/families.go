package metrics

import "github.com/prometheus/client_golang/prometheus"

var (
	packets         = counter("packets", "Packets sent and received.", "path", "direction")
	packetBytes     = counter("bytes", "Bytes of packets, without UDP and IP headers.", "path", "direction")
	messages        = counter("messages", "Messages queued for sending, and received whole.", "direction")
	dataPackets     = counter("data_packets", "Packets sent with data, including retransmissions.")
	retransmissions = counter("retransmissions", "Packets sent with data that had been sent before.")
	drops           = counter("dropped_packets", "Packets received and discarded.", "cause")
	blocked         = counter("blocked_seconds", "Time for which data waited, summed over sessions.", "on")
	refusals        = counter("refusals", "Peers that this process turned away.", "cause")
	failures        = counter("failures", "Sessions that ended with an error, or could not be opened.", "cause")
	callsEnded      = counter("calls", "Calls that have ended.", "side", "result")

	sessions        = gauge("sessions", "Sessions now.", "path")
	limited         = gauge("sessions_by_limit", "Sessions, by what holds them back now.", "limit")
	fallbacks       = gauge("fallback_sessions", "Sessions that use UDP because no faster path works.")
	queued          = gauge("queued_bytes", "Bytes not yet acknowledged, or not yet read.", "queue")
	meanRoundTrip   = gauge("round_trip_mean_seconds", "Mean of the sessions' smoothed round trips, or 0.", "path")
	maxRoundTrip    = gauge("round_trip_max_seconds", "Longest of the sessions' smoothed round trips, or 0.", "path")
	callsInProgress = gauge("calls_in_progress", "Calls that have begun and not ended.", "side")
)

// family is the series of one name.
type family struct {
	*prometheus.Desc
	valueType prometheus.ValueType
}

func counter(name, help string, labels ...string) family {
	f := gauge(name+"_total", help, labels...)
	f.valueType = prometheus.CounterValue
	return f
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc(prometheus.BuildFQName("srcp", "", name), help, labels, nil), prometheus.GaugeValue}
}

func (f family) of(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(f.Desc, f.valueType, value, labels...)
}
