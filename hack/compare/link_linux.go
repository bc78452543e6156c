package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/srcp/srcp/internal/test/testlan"
)

// link is where the demonstration runs. On loopback it has no hosts.
type link struct {
	client, server *testlan.Host
	serverIP       string
	transports     []transport
	description    string
}

// newLink returns a veth pair if this process may make one, and otherwise loopback.
func newLink() *link {
	l := &link{
		serverIP: "127.0.0.1", transports: []transport{tcp, "udp"},
		description: "over UDP on loopback, because AF_XDP and network namespaces need root",
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.client, l.server = testlan.Pair(lanOwner{})
		l.serverIP, l.transports = l.server.IP4.String(), []transport{tcp, "xdp", "auto"}
		l.description = "between two network namespaces joined by a veth pair"
	}()
	<-done
	return l
}

func (l *link) xdpAttached() bool {
	return l.server != nil && (l.client.XDPAttached() || l.server.XDPAttached())
}

// start runs cmd in host, or here if that is nil, for no longer than this process lives.
func start(host *testlan.Host, cmd *exec.Cmd) error {
	if host != nil {
		host.Start(cmd)
		return nil
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Start()
}

// lanOwner is the testlan.TB of a network that lasts as long as the process.
type lanOwner struct{}

func (lanOwner) Helper()                           {}
func (lanOwner) Cleanup(func())                    {}
func (lanOwner) Fatalf(format string, args ...any) { exit(fmt.Errorf(format, args...)) }

// Skipf means that privileges are lacking.
func (lanOwner) Skipf(string, ...any) { runtime.Goexit() }
