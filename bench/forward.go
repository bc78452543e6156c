//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
)

const (
	directTCP, stunnel = "direct tcp", "stunnel"
	redisPort          = 6379
	// These ports lead to the forwarders, on the client's loopback. The next one up is the server's.
	srcpcatPort, stunnelPort = 7000, 7010
)

var (
	redisProgram   = program{"redis-benchmark", "redis-tools"}
	stunnelProgram = program{"stunnel", "stunnel4"}
	percentileLine = regexp.MustCompile(`(?m)^([\d.]+)% <= ([\d.]+) milliseconds`)
	throughputLine = regexp.MustCompile(`throughput summary: ([\d.]+) requests`)
)

// forwardSuite is redis-benchmark, direct and through a pair of forwarders that encrypt. Nothing is pinned.
func forwardSuite(r *run) {
	const lossy = "GET x16, 1% loss"
	if !r.wanted(lossy, srcpcat) {
		return
	}
	r.check(redisProgram.installed())
	lan := testlan.Bridged(r, 2, testlan.Wire())
	client, server := lan.Hosts[0], lan.Hosts[1]
	r.startForwarders(client, server)
	addresses := map[string]string{
		directTCP: net.JoinHostPort(server.IP4.String(), strconv.Itoa(redisPort)),
		srcpcat:   fmt.Sprint("127.0.0.1:", srcpcatPort), stunnel: fmt.Sprint("127.0.0.1:", stunnelPort),
	}
	measure := func(name string, clients int, requests float64) {
		for _, contender := range []string{directTCP, srcpcat, stunnel} {
			if r.wanted(name, contender) {
				r.table.add(name, contender, r.benchmarkRedis(client, addresses[contender], clients, max(clients, int(requests*r.duration.Seconds()))))
			}
		}
	}
	for range r.repeats {
		measure("GET", 1, 8000)
		measure("GET x16", 16, 20_000)
		lan.Lose(10)
		measure(lossy, 16, 10_000)
		lan.Heal()
	}
	r.report(versus(lossy, p999Figure, srcpcat, directTCP).max(0.1))
}

func (r *run) startForwarders(client, server *testlan.Host) {
	dir, err := os.MkdirTemp("", "srcp")
	r.check(err)
	r.Cleanup(func() { _ = os.RemoveAll(dir) })
	file := func(name, text string) string {
		r.check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	start := func(host *testlan.Host, tcpPort int, name string, args ...string) {
		cmd := exec.Command(name, args...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "SRCP_DAEMON=/nonexistent/srcpd.sock"}
		host.Start(cmd)
		for end := time.Now().Add(hangTimeout); host.Run("ss", "-Htuln", "sport", "=", strconv.Itoa(tcpPort)) == ""; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(end) {
				r.Fatalf("%v does not listen", cmd)
			}
		}
	}
	start(server, redisPort, "redis-server", "--protected-mode", "no", "--save", "", "--dir", dir)
	cat, key, target := r.buildCommand(srcpcat), file("key", srcp.NewKey().Export()), fmt.Sprint("127.0.0.1:", redisPort)
	start(server, srcpcatPort+1, cat, "-l", "--key-file", key, "--to-tcp", target, strconv.Itoa(srcpcatPort+1))
	start(client, srcpcatPort, cat, "--key-file", key, "--from-tcp", strconv.Itoa(srcpcatPort), server.IP4.String(), strconv.Itoa(srcpcatPort+1))
	if stunnelProgram.installed() != nil {
		return
	}
	chain, private := testpki.PEM(testpki.NewAuthority(protocolName).Issue(testpki.Later, protocolName))
	const service = "foreground = quiet\nsyslog = no\npid =\n[redis]\nsocket = l:TCP_NODELAY=1\nsocket = r:TCP_NODELAY=1\n"
	start(server, stunnelPort+1, stunnelProgram.name, file("server.conf",
		fmt.Sprintf("%saccept = %d\nconnect = %s\ncert = %s\n", service, stunnelPort+1, target, file("cert.pem", string(chain)+string(private)))))
	start(client, stunnelPort, stunnelProgram.name, file("client.conf",
		fmt.Sprintf("%sclient = yes\naccept = 127.0.0.1:%d\nconnect = %v:%d\n", service, stunnelPort, server.IP4, stunnelPort+1)))
}

func (r *run) benchmarkRedis(from *testlan.Host, address string, clients, requests int) figures {
	host, port, _ := net.SplitHostPort(address)
	var output bytes.Buffer
	cmd := exec.Command(redisProgram.name, "-h", host, "-p", port, "-t", "get", "-c", strconv.Itoa(clients), "-n", strconv.Itoa(requests))
	cmd.Stdout, cmd.Stderr = &output, &output
	from.Start(cmd)
	defer time.AfterFunc(hangTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	rate := throughputLine.FindSubmatch(output.Bytes())
	if err != nil || rate == nil {
		r.Fatalf("%v: %v\n%s", cmd, err, &output)
	}
	number := func(text []byte) float64 {
		value, err := strconv.ParseFloat(string(text), 64)
		r.check(err)
		return value
	}
	f := figures{callsFigure: number(rate[1])}
	// It prints some points of the distribution. The least that covers a share bounds that percentile.
	for name, share := range map[string]float64{medianFigure: 50, p999Figure: 99.9} {
		for _, point := range percentileLine.FindAllSubmatch(output.Bytes(), -1) {
			if bound := 1000 * number(point[2]); number(point[1]) >= share && (f[name] == 0 || bound < f[name]) {
				f[name] = bound
			}
		}
	}
	return f
}
