package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp/rpc"
)

const chaosProcesses, chaosClients = 5, 500

func init() { roles["server"], roles["clients"] = chaosServer, chaosClientProcess }

// journal takes lines that outlast a kill.
func journal(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

// chaosServer takes an address and a journal, in which it notes each call as it begins to run.
func chaosServer(args []string) error {
	log, err := journal(args[1])
	if err != nil {
		return err
	}
	note := func(request []byte) error {
		name, _, _ := bytes.Cut(request, []byte(" "))
		_, err := fmt.Fprintf(log, "%s ran\n", name)
		return err
	}
	s := rpc.NewServer(rpc.ServerConfig{MaxHandlers: 64})
	s.HandleInline("inline", func(_ context.Context, request []byte) ([]byte, error) { return request, note(request) })
	s.Handle("slow", func(_ context.Context, request []byte) ([]byte, error) {
		defer time.Sleep(rand.N(5 * time.Millisecond))
		return request, note(request)
	})
	stop, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	context.AfterFunc(stop, func() {
		ctx, cancel := context.WithTimeout(context.Background(), rand.N(time.Second))
		defer cancel()
		_ = s.Shutdown(ctx) // Running out of time is part of the test.
	})
	return s.ListenAndServe(args[0])
}

// chaosClientProcess takes an address, a journal and a name, and notes each call's outcome until it is killed.
func chaosClientProcess(args []string) error {
	log, err := journal(args[1])
	for i := 0; i < chaosClients/chaosProcesses && err == nil; i++ {
		var c *rpc.Client
		c, err = rpc.NewClient(args[0], rpc.ClientConfig{})
		go func() {
			// Backing off after a failure keeps the load within what a slow machine can serve.
			const shortest, longest = 300 * time.Millisecond, 16 * time.Second
			for n, pause := 0, shortest; ; n++ {
				time.Sleep(rand.N(pause))
				name := fmt.Sprintf("%s.%d.%d", args[2], i, n)
				outcome := chaosCall(c, name)
				fmt.Fprintln(log, name, outcome)
				if pause = min(2*pause, longest); outcome == "answered" {
					pause = shortest
				}
			}
		}()
	}
	if err == nil {
		time.Sleep(time.Hour)
	}
	return err
}

func chaosCall(c *rpc.Client, name string) (outcome string) {
	// A call that waited for its session to fail would take 30 s.
	const slack = 5 * time.Second
	limit := time.Millisecond << rand.N(12)
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	size := []int{0, 100, 3000}[rand.N(3)]
	if rand.N(40) == 0 {
		size = 140_000
	}
	request, start := append([]byte(name+" "), make([]byte, size)...), time.Now()
	reply, err := c.Call(ctx, []string{"inline", "slow"}[rand.N(2)], request, nil)
	switch {
	case time.Since(start) > limit+slack:
		return "late"
	case err == nil && bytes.Equal(reply, request):
		return "answered"
	case errors.Is(err, rpc.ErrNotRun):
		return "unrun"
	case errors.Is(err, rpc.ErrPerhapsRun):
		return "unknown"
	}
	return "wrong"
}

func TestCallsRunAtMostOnceAmidKillsAndLoss(t *testing.T) {
	lan := testlan.Bridged(t, 2)
	lan.Lose(20)
	name, address := filepath.Join(t.TempDir(), "journal"), lan.Hosts[0].IP4.String()+":7000"
	start := func(host int, role string, args ...string) *exec.Cmd {
		cmd := exec.Command("/proc/self/exe", append([]string{address, name}, args...)...)
		cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0"), os.Stderr
		lan.Hosts[host].Start(cmd)
		return cmd
	}
	end := func(cmd *exec.Cmd, how syscall.Signal) {
		must(t, cmd.Process.Signal(how))
		if err := cmd.Wait(); cmd.ProcessState.Exited() && err != nil {
			t.Fatal(err)
		}
	}
	read := func() (lines []string, outcomes map[string]int) {
		text, _ := os.ReadFile(name)
		lines, outcomes = strings.Split(string(text[:max(0, bytes.LastIndexByte(text, '\n'))]), "\n"), map[string]int{}
		for _, line := range lines {
			_, outcome, _ := strings.Cut(line, " ")
			outcomes[outcome]++
		}
		return lines, outcomes
	}

	var clients []*exec.Cmd
	for i := range chaosProcesses {
		clients = append(clients, start(1, "clients", fmt.Sprint("first", i)))
	}
	for round := range 8 {
		_, before := read()
		server := start(0, "server")
		for began, now := time.Now(), before; now["answered"] < before["answered"]+chaosClients; _, now = read() {
			if time.Sleep(100 * time.Millisecond); time.Since(began) > 2*patience {
				t.Fatalf("the clients have not come back: %v", now)
			}
		}
		end(clients[round%chaosProcesses], syscall.SIGKILL)
		clients[round%chaosProcesses] = start(1, "clients", fmt.Sprint("round", round))
		end(server, []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[round%2])
	}
	for _, cmd := range clients {
		end(cmd, syscall.SIGKILL)
	}

	lines, outcomes := read()
	count := map[string]int{}
	for _, line := range lines {
		count[line]++
	}
	for _, line := range lines {
		call, outcome, _ := strings.Cut(line, " ")
		runs := count[call+" ran"]
		if runs > 1 || outcome == "late" || outcome == "wrong" || outcome == "unrun" && runs > 0 || outcome == "answered" && runs == 0 {
			t.Errorf("%s, and it ran %d times", line, runs)
		}
	}
	if t.Log(outcomes); outcomes["unrun"] == 0 || outcomes["unknown"] == 0 {
		t.Error("the faults have had no effect")
	}
}
