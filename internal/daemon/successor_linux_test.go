package daemon_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestASuccessorTakesOverTheClaim(t *testing.T) {
	a, b := servedPair(t)
	config := srcp.Config{Path: srcp.PathDaemon}
	// serve accepts one stream and closes the listener, as srcpcat does.
	serve := func() (client, server *srcp.Conn) {
		var l *srcp.Listener
		var err error
		t.Setenv("SRCP_DAEMON", b.config.Socket)
		b.Do(func() { l, err = srcp.ListenStream(b.at().String(), config) })
		must(t, err)
		defer l.Close()
		t.Setenv("SRCP_DAEMON", a.config.Socket)
		a.Do(func() { client, err = srcp.Dial(testContext(t), b.at().String(), config) })
		must(t, err)
		server, err = l.AcceptConn(testContext(t))
		must(t, err)
		t.Cleanup(func() { _, _ = client.Close(), server.Close() })
		must(t, client.SetDeadline(time.Now().Add(testTimeout)))
		go func() { _, _ = io.Copy(server, server) }()
		return client, server
	}
	exchange := func(c *srcp.Conn) {
		buf := make([]byte, 1000)
		_, writeErr := c.Write(buf)
		_, readErr := io.ReadFull(c, buf)
		must(t, errors.Join(writeErr, readErr))
	}
	var clients []*srcp.Conn
	for range 2 {
		client, server := serve()
		clients = append(clients, client)
		eventually(t, "the daemon carries the newest stream", func() bool {
			for _, c := range clients {
				exchange(c)
			}
			stats := server.Stats().Daemon
			return min(stats.PacketsSent, stats.PacketsReceived) > 100
		})
	}
}
