//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

// twoHosts is the real command, serving in one namespace for a client in another.
type twoHosts struct {
	command        string
	client, server *testlan.Host
	serverLog      *bufio.Reader
}

func TestTwoHosts(t *testing.T) {
	h := twoHosts{command: filepath.Join(t.TempDir(), "bench")}
	h.client, h.server = testlan.Pair(t)
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", h.command, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	defer cancel()
	serve := exec.CommandContext(ctx, h.command, "--serve", h.client.IP4.String())
	log, err := serve.StdoutPipe()
	testkit.Must(t, err)
	serve.Stderr, h.serverLog = serve.Stdout, bufio.NewReader(log)
	h.server.Start(serve)
	h.expectLog(t, "bench --server "+h.server.IP4.String())

	// The refusals come first, to show that the server outlives them.
	t.Run("refuses", h.testRefusals)
	t.Run("measures", h.testMeasuring)
	t.Run("explains a wrong call", h.testUsage)
}

func (h twoHosts) expectLog(t *testing.T, want string) {
	t.Helper()
	if line, err := h.serverLog.ReadString('\n'); !strings.Contains(line, want) {
		t.Fatalf("the server said %q (%v), want %q", line, err, want)
	}
}

func (h twoHosts) runClient(t *testing.T, arguments ...string) (status int, output string) {
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	defer cancel()
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, h.command, arguments...)
	cmd.Stdout, cmd.Stderr = &out, &out
	h.client.Start(cmd)
	_ = cmd.Wait() // The status tells.
	return cmd.ProcessState.ExitCode(), out.String()
}

func (h twoHosts) testRefusals(t *testing.T) {
	for _, c := range []struct {
		from *testlan.Host
		job  job
		want string
	}{
		{h.client, job{Role: "srcpd"}, "is not for a server"},
		{h.client, job{Role: "source", Contender: "tcp", Size: 64}, "is not for a server"},
		{h.client, job{Role: "echo", Contender: "tcp", Size: maxSize + 1}, "is not for a server"},
		{h.server, job{Role: "echo", Contender: "tcp", Size: 64}, "is not the client"},
	} {
		var conn *net.TCPConn
		var err error
		c.from.Do(func() { conn, err = startRemotely(h.server.IP4, c.job) })
		if conn == nil {
			t.Fatal(err)
		}
		h.expectLog(t, c.want)
		// Closing with the job unread resets the connection.
		if answer, err := io.ReadAll(conn); len(answer) > 0 || err != nil && !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("%s was answered with %q and %v", c.job.Role, answer, err)
		}
		conn.Close()
	}
}

func (h twoHosts) testMeasuring(t *testing.T) {
	folder := t.TempDir()
	names := []string{"srcp xdp", "srcp daemon", "tcp", "bare xdp", "ucx tcp"}
	status, output := h.runClient(t, "--server", h.server.IP4.String(), "speed", "--time", "20ms", "--repeats", "1",
		"--out", folder, "--only", "(trip|KiB messages)/("+strings.Join(names, "|")+")$")
	if status != cli.ExitSuccess {
		t.Fatalf("exit status %d:\n%s", status, output)
	}
	var got results
	encoded, err := os.ReadFile(filepath.Join(folder, "results.json"))
	if err = errors.Join(err, json.Unmarshal(encoded, &got)); err != nil {
		t.Fatal(err)
	}
	if got.Network != "two hosts" {
		t.Errorf("the network is %q", got.Network)
	}
	for _, name := range names {
		for _, want := range []cell{{roundTrips.name, name, medianFigure}, {bulk.name, name, bandwidthFigure}} {
			if !slices.ContainsFunc(got.Suites["speed"].Measurements, func(m measurement) bool {
				return cell{m.Work, m.Contender, m.Figure} == want && m.Median > 0
			}) {
				t.Errorf("%v is missing from the results of:\n%s", want, output)
			}
		}
	}
}

func (h twoHosts) testUsage(t *testing.T) {
	server := h.server.IP4.String()
	for _, c := range []struct{ arguments, want string }{
		{"--server " + server + " file", "cannot use --server"},
		{"--server " + server + " --serve " + server, "either --server or --serve"},
		{"--server " + h.server.IP6.String(), "IPv4"},
		{"--serve " + h.server.IP6.String(), "IPv4"},
		{"--server nonsense", "invalid argument"},
		{"--repeats 0", "above zero"},
		{"--only (", "regexp"},
		{"nonsense", "no suite"},
	} {
		if status, output := h.runClient(t, strings.Fields(c.arguments)...); status != cli.ExitUsage || !strings.Contains(output, c.want) {
			t.Errorf("%s: exit status %d, want %d and %q in:\n%s", c.arguments, status, cli.ExitUsage, c.want, output)
		}
	}
}
