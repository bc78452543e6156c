package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testjob"
)

func TestMain(m *testing.M) {
	if os.Getenv("KV_TEST_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

type process struct {
	*exec.Cmd
	t      *testing.T
	input  io.WriteCloser
	output *bufio.Scanner
}

func start(t *testing.T, args ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "KV_TEST_MAIN=1"), os.Stderr
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return &process{cmd, t, input, bufio.NewScanner(output)}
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

func (p *process) ask(command, reply string) {
	p.t.Helper()
	fmt.Fprintln(p.input, command)
	p.expect(reply)
}

func TestTheServerOutlivesItsClients(t *testing.T) {
	server := start(t, "serve", "127.0.0.1:0")
	address := server.expect("serving at ")
	doomed, survivor := start(t, "client", address), start(t, "client", address)
	doomed.ask("lock colour", "ok")
	doomed.ask("set colour dark red", "ok")
	survivor.ask("set colour blue", "locked")

	if err := doomed.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	server.expect("unlocked colour")
	survivor.ask("get colour", "dark red")
	survivor.ask("set colour blue", "ok")
	survivor.ask("lock shape", "ok")
	survivor.ask("paint", "unknown command")
	survivor.input.Close()
	server.expect("unlocked shape")
	if err := survivor.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestTheClientGivesUp(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "client", testjob.FreeAddress(t))
	cmd.Env, cmd.Stdin = append(os.Environ(), "KV_TEST_MAIN=1"), strings.NewReader("get colour\n")
	if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), "refused") {
		t.Errorf("got %q and %v", output, err)
	}
}
