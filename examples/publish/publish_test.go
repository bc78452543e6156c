//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestMain(m *testing.M) {
	if os.Getenv("PUBLISH_TEST_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

type process struct {
	*exec.Cmd
	t      *testing.T
	output *bufio.Scanner
}

func start(t *testing.T, args ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), "PUBLISH_TEST_MAIN=1")
	output, _ := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return &process{cmd, t, bufio.NewScanner(output)}
}

// expect returns the rest of the next line.
func (p *process) expect(prefix string) string {
	p.t.Helper()
	p.output.Scan()
	rest, ok := strings.CutPrefix(p.output.Text(), prefix)
	if !ok {
		p.t.Fatalf("got %q, want %q", p.output.Text(), prefix)
	}
	return rest
}

func (p *process) signal(s os.Signal) {
	if err := p.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

func TestAStoppedSubscriberHoldsUpNobody(t *testing.T) {
	publisher := start(t, "serve", "127.0.0.1:0", "50")
	address := publisher.expect("serving at ")
	stopped := start(t, "subscribe", address)
	stoppedAt := publisher.expect("joined: ")
	stopped.signal(syscall.SIGSTOP)
	var healthy []*process
	for range 49 {
		healthy = append(healthy, start(t, "subscribe", address))
		publisher.expect("joined: ")
	}

	publisher.expect("dropped " + stoppedAt)
	publisher.expect("published to 49")
	for _, p := range healthy {
		p.expect(fmt.Sprint("received ", updates))
	}
	for _, p := range append(healthy, publisher) {
		if err := p.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	// The one that was dropped does not take its feed for complete.
	stopped.signal(syscall.SIGCONT)
	stopped.expect("received ")
	stopped.expect("publish: srcp: peer " + address)
}

func TestASubscriberThatTalksAndNeverReadsHoldsUpNobody(t *testing.T) {
	publisher := start(t, "serve", "127.0.0.1:0", "2")
	address := publisher.expect("serving at ")
	bad, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = bad.Shutdown(t.Context()) })
	for range 2 {
		if err := bad.SendTo([]byte("not the empty message"), netip.MustParseAddrPort(address)); err != nil {
			t.Fatal(err)
		}
		publisher.expect("joined: ")
	}
	healthy := start(t, "subscribe", address)
	healthy.expect(fmt.Sprint("received ", updates))
}
