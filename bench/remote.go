//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/srcp/srcp/internal/route/netinfo"
)

const (
	// controlPort takes a job as a line of JSON, and then carries its input and output.
	controlPort = 7100
	// exitFigure is the last thing sent on it.
	exitFigure = "exit status"
	// grace is how long a job may outlast its input, which ends if the client dies.
	grace = 10 * time.Second
	// maxSize is the largest message of any suite.
	maxSize = 16 << 20
)

// serverRoles are all that the other host can ask for.
var serverRoles = []string{"echo", "sink", "reply"}

// addressTowards returns this host's address on the way to peer.
func addressTowards(peer netip.Addr) (netip.Addr, error) {
	route, err := routeTo(peer)
	return route.Source, err
}

func routeTo(peer netip.Addr) (netinfo.Route, error) {
	namespace, err := netinfo.Open()
	if err != nil {
		return netinfo.Route{}, err
	}
	defer namespace.Close()
	return namespace.Route(netip.Addr{}, peer)
}

// serveJobs plays the server for one client host, which is known only by its address.
func serveJobs(client netip.Addr) error {
	local, err := addressTowards(client)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(local, controlPort)))
	if err != nil {
		return err
	}
	fmt.Printf("On %v, run: bench --server %v\n", client, local)
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			return err
		}
		if from, _ := conn.RemoteAddr().(*net.TCPAddr); from.AddrPort().Addr().Unmap() != client {
			err = fmt.Errorf("%v is not the client", from)
		} else {
			err = serveJob(conn, local, client)
		}
		if _ = conn.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
		}
	}
}

func serveJob(conn net.Conn, local, client netip.Addr) error {
	input := bufio.NewReader(conn)
	_ = conn.SetReadDeadline(time.Now().Add(grace))
	line, err := input.ReadSlice('\n')
	_ = conn.SetReadDeadline(time.Time{})
	var asked job
	if err = errors.Join(err, json.Unmarshal(line, &asked)); err != nil {
		return fmt.Errorf("reading a job: %w", err)
	}
	if !slices.Contains(serverRoles, asked.Role) || asked.Size < 0 || asked.Size > maxSize {
		return fmt.Errorf("a job as %q with messages of %d bytes is not for a server", asked.Role, asked.Size)
	}
	// The other host chooses no file and no address.
	j := newJob(asked.Contender, asked.Size, asked.Duration, local, client)
	j.Role, j.Core = asked.Role, asked.Core
	cmd := j.command()
	cmd.Stdout = conn
	toJob, err := cmd.StdinPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return err
	}
	ended, end := context.WithCancel(context.Background())
	defer end()
	go func() {
		_, _ = io.Copy(toJob, input)
		_ = toJob.Close()
		select {
		case <-ended.Done():
		case <-time.After(grace):
			_ = cmd.Process.Kill()
		}
	}()
	_ = cmd.Wait() // The client reports it.
	return json.NewEncoder(conn).Encode(figures{exitFigure: float64(cmd.ProcessState.ExitCode())})
}

func startRemotely(server netip.Addr, j job) (*net.TCPConn, error) {
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(server, controlPort)))
	if err != nil {
		return nil, fmt.Errorf("%w; run bench --serve %v on the server", err, j.Client.Addr())
	}
	return conn, json.NewEncoder(conn).Encode(j)
}

// halfCloser ends a job's input, and leaves its output open.
type halfCloser struct{ *net.TCPConn }

func (c halfCloser) Close() error { return c.CloseWrite() }
