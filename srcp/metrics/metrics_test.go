package metrics_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/metrics"
	"github.com/srcp/srcp/srcp/rpc"
)

const patience = 30 * time.Second

// scrape returns each series under its name and label values.
func scrape(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	families, err := registry.Gather()
	testkit.Must(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := family.GetName()
			for _, label := range m.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return values
}

func TestCountsOutlastWhatHasClosed(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewCollector())
	before, ctx := scrape(t, registry), testkit.Within(t, patience)

	network := srcp.Config{Path: srcp.PathUDP, Key: srcp.NewKey()}
	server := rpc.NewServer(rpc.ServerConfig{Network: network})
	echo := func(_ context.Context, request []byte) ([]byte, error) { return request, nil }
	server.Handle("echo", echo)
	server.HandleInline("inline", echo)
	server.Handle("fail", func(context.Context, []byte) ([]byte, error) { return nil, errors.New("no") })
	address := testkit.Value(server.Listen("127.0.0.1:0")).String()
	go func() { _ = server.Serve() }()
	client := testkit.Value(rpc.NewClient(address, rpc.ClientConfig{Network: network}))
	for method, want := range map[string]error{"echo": nil, "inline": nil, "fail": rpc.ErrHandler, "unknown": rpc.ErrNotRun} {
		_, err := client.Call(ctx, method, []byte("x"), nil)
		testkit.ErrorIs(t, err, want)
	}
	open := scrape(t, registry)
	if open["srcp_sessions udp"] < 2 || open["srcp_round_trip_max_seconds udp"] <= 0 || open["srcp_packets_total sent udp"] == 0 {
		t.Errorf("with a client and a server: %v", open)
	}

	network.Key = srcp.NewKey()
	stranger := testkit.Value(rpc.NewClient(address, rpc.ClientConfig{Network: network}))
	_, err := stranger.Call(ctx, "echo", nil, nil)
	testkit.ErrorIs(t, err, srcp.ErrKey)
	testkit.MustAll(t, stranger.Close(), server.Shutdown(ctx), client.Close())

	after := scrape(t, registry)
	testkit.Equal(t, "number of series", len(after), len(before))
	for name, want := range map[string]float64{
		"srcp_calls_total succeeded client": 2, "srcp_calls_total failed client": 1, "srcp_calls_total not_run client": 2,
		"srcp_calls_total succeeded server": 2, "srcp_calls_total failed server": 1, "srcp_calls_total not_run server": 1,
		"srcp_calls_in_progress client": 0, "srcp_failures_total key": 1,
	} {
		testkit.Equal(t, name, after[name]-before[name], want)
	}
	for name, earlier := range map[string]map[string]float64{"srcp_packets_total sent udp": open, "srcp_refusals_total key": before} {
		if after[name] <= earlier[name] {
			t.Errorf("%s went from %v to %v", name, earlier[name], after[name])
		}
	}
}
