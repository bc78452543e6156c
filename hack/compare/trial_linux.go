package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/srcp/srcp/srcp"
)

// trial measures one transport, with a process at each end.
type trial struct {
	*link
	via     transport
	srcpcat string
}

// transfer copies a file, and says how long that took and by which path.
func (t trial) transfer(from, to string) (elapsed time.Duration, path string, err error) {
	server, client := t.self(receiver), t.self(sender)
	if t.via != tcp {
		server = exec.Command(t.srcpcat, "--path", string(t.via), "-ldv")
		client = exec.Command(t.srcpcat, "--path", string(t.via), "--stats")
	}
	source, err := os.Open(from)
	if err != nil {
		return 0, "", err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return 0, "", err
	}
	defer target.Close()
	client.Stdin, server.Stdout = source, target
	elapsed, report, err := t.run(server, client)
	if err != nil || t.via == tcp {
		return elapsed, "the kernel's stack", err
	}
	// SRCP_LOG may have put lines before the statistics.
	lines := strings.Split(strings.TrimSpace(report), "\n")
	var stats srcp.Stats
	err = json.Unmarshal([]byte(lines[len(lines)-1]), &stats)
	return elapsed, fmt.Sprintf("%s: %s", stats.Path, stats.Reason), err
}

func (t trial) roundTrip() (time.Duration, error) {
	var median bytes.Buffer
	client := t.self(pinger)
	client.Stdout = &median
	if _, _, err := t.run(t.self(echoer), client); err != nil {
		return 0, err
	}
	return time.ParseDuration(strings.TrimSpace(median.String()))
}

func (t trial) self(r role) *exec.Cmd { return exec.Command(os.Args[0], string(r), string(t.via)) }

// run gives each command an address as its last argument. It returns the client's
// running time and standard error.
func (t trial) run(server, client *exec.Cmd) (elapsed time.Duration, report string, err error) {
	server.Args = append(server.Args, net.JoinHostPort(t.serverIP, "0"))
	pipe, err := server.StderrPipe()
	if err != nil {
		return 0, "", err
	}
	if err := start(t.server, server); err != nil {
		return 0, "", err
	}
	serverLog := bufio.NewReader(pipe)
	address, err := listeningAddress(serverLog)
	if err != nil {
		return 0, "", fmt.Errorf("%s: %w", t.via.label(), err)
	}

	var clientLog bytes.Buffer
	client.Args, client.Stderr = append(client.Args, address), &clientLog
	began := time.Now()
	if err := start(t.client, client); err != nil {
		return 0, "", err
	}
	if err := client.Wait(); err != nil {
		cause, _, _ := strings.Cut(clientLog.String(), "\n")
		return 0, "", fmt.Errorf("%s: %w: %s", t.via.label(), err, cause)
	}
	elapsed = time.Since(began)
	said, _ := io.ReadAll(serverLog)
	if err := server.Wait(); err != nil {
		return 0, "", fmt.Errorf("%s: %w: %s", t.via.label(), err, said)
	}
	return elapsed, clientLog.String(), nil
}

func listeningAddress(log io.Reader) (string, error) {
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		last = lines.Text()
		if _, address, found := strings.Cut(last, listeningOn); found {
			return address, nil
		}
	}
	return "", fmt.Errorf("the listener did not start: %s", last)
}
