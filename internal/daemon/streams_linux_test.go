package daemon_test

import (
	"io"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestDialledStreamsShareOneClient(t *testing.T) {
	const streams = 20
	a, b := pair(t)
	t.Setenv("SRCP_DAEMON", a.serve().config.Socket)
	var l *srcp.Listener
	var err error
	b.Do(func() { l, err = srcp.ListenStream(b.at().String(), srcp.Config{Path: srcp.PathUDP}) })
	must(t, err)
	defer l.Close()
	var open []*srcp.Conn
	for range streams {
		var client *srcp.Conn
		a.Do(func() { client, err = srcp.Dial(testContext(t), b.at().String(), srcp.Config{}) })
		must(t, err)
		defer client.Close()
		server, err := l.Accept()
		must(t, err)
		defer server.Close()
		go func() { _, _ = io.Copy(server, server) }()
		must(t, client.SetDeadline(time.Now().Add(testTimeout)))
		open = append(open, client)
	}
	for _, c := range open {
		eventually(t, "a stream goes through the daemon both ways", func() bool {
			_, err := c.Write([]byte("ping"))
			must(t, err)
			_, err = io.ReadFull(c, make([]byte, 4))
			must(t, err)
			return min(c.Stats().Daemon.PacketsSent, c.Stats().Daemon.PacketsReceived) > 4
		})
	}
	if clients := a.status().Clients; len(clients) != 1 || clients[0].AddedPorts != streams {
		t.Errorf("the daemon's clients are %+v", clients)
	}
	for _, c := range open[1:] {
		must(t, c.Close())
	}
	eventually(t, "the closed streams' ports are removed", func() bool { return a.status().Clients[0].AddedPorts == 1 })
}
