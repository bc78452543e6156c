package daemon_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/daemon"
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/driver/spin"
	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

const (
	// configVariable makes the test binary a daemon, with that Config in JSON.
	configVariable = "SRCP_TEST_DAEMON"
	// squatVariable makes it listen on that Unix socket instead.
	squatVariable = "SRCP_TEST_SQUAT"
	// builtVariable names a srcpcat to use, where compiling one would take too long.
	builtVariable = "SRCP_TEST_SRCPCAT"
	// testTimeout is for what should happen at once, on a machine that may be busy.
	testTimeout = 40 * time.Second
	port        = 7000
	nobody      = 65534
)

// folder holds srcpcat and the sockets, where any user can reach them.
var folder string

func TestMain(m *testing.M) {
	run := func() error { return runTests(m) }
	if encoded := os.Getenv(configVariable); encoded != "" {
		run = func() error { return runDaemon(encoded) }
	} else if name := os.Getenv(squatVariable); name != "" {
		run = func() error { return squat(name) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	if folder, err = os.MkdirTemp("", "srcpd"); err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	build := exec.Command("go", "build", "-o", folder, "../../cmd/srcpcat")
	if built := os.Getenv(builtVariable); built != "" {
		build = exec.Command("cp", built, filepath.Join(folder, "srcpcat"))
	}
	build.Stderr = os.Stderr
	if err := errors.Join(build.Run(), os.Chmod(folder, 0o755), os.Setenv("SRCP_DAEMON", filepath.Join(folder, "none"))); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("some tests failed")
	}
	return nil
}

func runDaemon(encoded string) error {
	var config daemon.Config
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return err
	}
	config.Logger = slog.Default()
	runtime.GOMAXPROCS(len(config.CPUs) + 2)
	stop := cli.Interruptible()
	d, err := daemon.Start(config)
	if err == nil {
		<-stop.Done()
		d.Close()
	}
	return err
}

func squat(name string) error {
	listener, err := net.Listen(ipc.Network, name)
	for err == nil {
		_, err = listener.Accept()
	}
	return err
}

var (
	must       = testkit.Must
	wantText   = testkit.Contains
	eventually = testkit.Poll{Interval: 5 * time.Millisecond, Limit: testTimeout}.Until
)

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

// node is a host, and the daemon on it if one has been started.
type node struct {
	*testlan.Host
	t      *testing.T
	config daemon.Config
	daemon *exec.Cmd
}

func newNode(t *testing.T, h *testlan.Host) *node {
	return &node{Host: h, t: t, config: daemon.Config{
		Interfaces: []string{"eth0"}, Socket: filepath.Join(folder, fmt.Sprintf("%x.sock", rand.Uint64())),
		Mode: 0o666, Group: daemon.OwnGroup, SpinTime: spin.Time,
		ClientsPerUser: daemon.DefaultClientsPerUser, MaxClients: daemon.DefaultMaxClients, PortsPerUser: daemon.DefaultPortsPerUser,
	}}
}

func pair(t *testing.T, options ...testlan.Option) (a, b *node) {
	ha, hb := testlan.Pair(t, options...)
	return newNode(t, ha), newNode(t, hb)
}

// servedPair has a daemon at each end.
func servedPair(t *testing.T) (a, b *node) {
	a, b = pair(t)
	return a.serve(), b.serve()
}

// serve starts the daemon. Unless it is killed, it must end well with the test,
// which it does not after a panic or a data race.
func (n *node) serve() *node {
	n.t.Helper()
	encoded, err := json.Marshal(n.config)
	must(n.t, err)
	var log bytes.Buffer
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Stderr = []string{configVariable + "=" + string(encoded), "GORACE=atexit_sleep_ms=0"}, &log
	n.Start(cmd)
	n.daemon = cmd
	n.t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_, _ = cmd.Process.Signal(syscall.SIGCONT), cmd.Process.Signal(syscall.SIGTERM)
			if err := cmd.Wait(); err != nil {
				n.t.Errorf("the daemon: %v", err)
			}
		}
		if n.t.Failed() {
			n.t.Logf("the daemon on %v said:\n%s", n.IP4, &log)
		}
	})
	eventually(n.t, "the daemon answers", func() bool {
		_, err := ipc.QueryStatus(testContext(n.t), n.config.Socket)
		return err == nil
	})
	return n
}

func (n *node) signal(s syscall.Signal) { must(n.t, n.daemon.Process.Signal(s)) }

func (n *node) kill() {
	n.signal(syscall.SIGKILL)
	_ = n.daemon.Wait()
}

func (n *node) status() ipc.Status {
	n.t.Helper()
	status, err := ipc.QueryStatus(testContext(n.t), n.config.Socket)
	must(n.t, err)
	return status
}

// client returns the zero status if nobody is attached with that port.
func (n *node) client(port uint16) ipc.ClientStatus {
	clients := n.status().Clients
	if i := slices.IndexFunc(clients, func(c ipc.ClientStatus) bool { return c.Port == port }); i >= 0 {
		return clients[i]
	}
	return ipc.ClientStatus{}
}

func (n *node) run(line string) string {
	n.t.Helper()
	words := strings.Fields(line)
	return n.Run(words[0], words[1:]...)
}

func (n *node) at() netip.AddrPort { return netip.AddrPortFrom(n.IP4, port) }

func (n *node) tryListen(address string, config srcp.Config) (ep *srcp.Endpoint, err error) {
	n.t.Setenv("SRCP_DAEMON", n.config.Socket)
	if n.Do(func() { ep, err = srcp.Listen(address, config) }); err == nil {
		n.t.Cleanup(func() {
			ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
			defer cancel()
			_ = ep.Shutdown(ctx) // Its peers may have gone.
		})
	}
	return ep, err
}

func (n *node) listen(address string, path srcp.Path) *srcp.Endpoint {
	n.t.Helper()
	ep, err := n.tryListen(address, srcp.Config{Path: path})
	must(n.t, err)
	return ep
}

// echo starts an endpoint at n.at() that returns every message.
func (n *node) echo(path srcp.Path) *srcp.Endpoint {
	n.t.Helper()
	ep := n.listen(fmt.Sprint(":", port), path)
	go func() {
		buf := make([]byte, 1<<16)
		for {
			size, from, err := ep.RecvFrom(buf)
			if err != nil {
				return
			}
			_ = ep.SendTo(buf[:size], from) // The client would notice.
		}
	}()
	return ep
}

func roundTrip(t *testing.T, ep *srcp.Endpoint, to netip.AddrPort) {
	t.Helper()
	sent, got := fmt.Appendf(nil, "%01000d", rand.Uint64()), make([]byte, 1000)
	must(t, errors.Join(ep.SetDeadline(time.Now().Add(testTimeout)), ep.SendTo(sent, to)))
	if _, _, err := ep.RecvFrom(got); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("the echo was wrong: %v", err)
	}
}

// awaitFastPath makes round trips until one goes both ways through the daemon.
func awaitFastPath(t *testing.T, ep *srcp.Endpoint, to netip.AddrPort) {
	t.Helper()
	eventually(t, "a round trip goes through the daemon", func() bool {
		before := ep.Stats().Daemon
		roundTrip(t, ep, to)
		after := ep.Stats().Daemon
		return min(after.BytesSent-before.BytesSent, after.BytesReceived-before.BytesReceived) > 1000
	})
}

func awaitOwnXDP(t *testing.T, ep *srcp.Endpoint, to netip.AddrPort) {
	t.Helper()
	eventually(t, "the endpoint attaches by itself", func() bool {
		roundTrip(t, ep, to)
		return ep.Stats().Path == srcp.PathXDP
	})
}

// awaitUDP makes round trips until ep says that it has fallen back for that reason.
func awaitUDP(t *testing.T, ep *srcp.Endpoint, to netip.AddrPort, reason string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log("the last reason was:", ep.Stats().Reason)
		}
	}()
	eventually(t, "the reason is "+reason, func() bool {
		roundTrip(t, ep, to)
		stats := ep.Stats()
		return stats.Path == srcp.PathUDP && strings.Contains(stats.Reason, reason)
	})
}
