package srcpd

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/test/testlan"
)

// killed is the exit code that package os gives a process ended by a signal.
const killed = -1

func (n node) expectNoTrace() {
	n.t.Helper()
	left, err := os.ReadDir(filepath.Dir(n.socket))
	if attached := n.host.XDPAttached(); err != nil || len(left) > 0 || attached {
		n.t.Errorf("left behind: files %v (%v), XDP program %t", left, err, attached)
	}
}

func TestSignalsStopCleanly(t *testing.T) {
	a, b := newPair(t)
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGINT} {
		d := a.serve()
		a.stream(b)
		if !a.host.XDPAttached() {
			t.Fatal("no XDP program while it serves")
		}
		d.signal(signal).exits(cli.ExitSuccess).printed(`\A\z`).logged("msg=stopping .*" + unix.SignalName(signal))
		a.expectNoTrace()
	}
}

func TestLogFormatAndLevel(t *testing.T) {
	a, _ := newPair(t)
	d := a.limited("nofile", 100).start("srcpd", "--iface", "absent0", "--log-format", "json", "--log-level", "warn")
	d.awaitLog("too few descriptors")
	d.signal(unix.SIGTERM).exits(cli.ExitSuccess).logged(`keep trying","interface":"absent0"`)
	for line := range strings.Lines(d.log.String()) {
		var record struct{ Level string }
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Level != "WARN" {
			t.Errorf("%q is no warning in JSON: %v", line, err)
		}
	}
}

func TestUnderServiceManager(t *testing.T) {
	a, _ := newPair(t)
	address := &net.UnixAddr{Name: a.socket + ".notify"}
	manager, err := net.ListenUnixgram("unixgram", address)
	must(t, err)
	defer manager.Close()
	must(t, manager.SetDeadline(time.Now().Add(testTimeout)))
	expect := func(want string) {
		t.Helper()
		state := make([]byte, 100)
		if n, err := manager.Read(state); err != nil || string(state[:n]) != want {
			t.Fatalf("notified of %q (%v), want %q", state, err, want)
		}
	}

	d := a.with("NOTIFY_SOCKET", address.Name).with("RUNTIME_DIRECTORY", filepath.Dir(a.socket)).start("srcpd", "--iface", "eth0")
	expect("READY=1")
	if status, err := queryStatus(a.socket); err != nil || !status.Interfaces[0].Serving {
		t.Errorf("ready, but its status is %+v (%v)", status, err)
	}
	d.signal(unix.SIGTERM)
	expect("STOPPING=1")
	d.exits(cli.ExitSuccess)
	if setup := ipc.ReadSetup(a.socket); exists(a.socket) || !slices.Equal(setup.Interfaces, []string{"eth0"}) {
		t.Errorf("want the socket gone and the setup file kept; the latter holds %+v", setup)
	}
}

func TestOnlyTheRuntimeDirectoryKeepsTheSetupFile(t *testing.T) {
	for directories, want := range map[string]bool{"": false, "/run/x": true, "/run/other:/run/x/": true, "/run/x/y/z": false, "/run/xy": false} {
		t.Setenv("RUNTIME_DIRECTORY", directories)
		if got := inRuntimeDirectory("/run/x/y/../d.sock"); got != want {
			t.Errorf("with %q: %t, want %t", directories, got, want)
		}
	}
}

func TestGroupAndMode(t *testing.T) {
	const group = 61000
	a, _ := newPair(t)
	expect := func(mode fs.FileMode, gid uint32) {
		t.Helper()
		var file unix.Stat_t
		if err := unix.Stat(a.socket, &file); err != nil || fs.FileMode(file.Mode).Perm() != mode || file.Gid != gid {
			t.Errorf("mode %o and group %d (%v), want %o and %d", file.Mode, file.Gid, err, mode, gid)
		}
	}
	d := a.serve("--group", decimal(group))
	expect(0o660, group)
	a.as(nobody, group).srcpd(cli.ExitSuccess, "status")
	a.as(nobody).srcpd(cli.ExitFailure, "status").logged("permission denied: join the group")
	a.as(nobody).start("srcpcat", "--path", "daemon", "-l", "0").exits(cli.ExitFailure).logged("join the group")
	d.signal(unix.SIGTERM).exits(cli.ExitSuccess)

	a.serve("--mode", "666")
	expect(0o666, uint32(os.Getegid()))
	a.as(nobody).srcpd(cli.ExitSuccess, "status")
}

func TestSecondDaemonIsRefusedByName(t *testing.T) {
	a, b := newPair(t)
	first := a.serve()
	a.srcpd(cli.ExitFailure, "--iface", "absent0").logged(`another srcpd \(pid ` + first.pid() + `\) has the socket ` + a.socket)
	other := newNode(t, a.host)
	a.srcpd(cli.ExitFailure, "--iface", "eth0", "--socket", other.socket).logged(`another srcpd \(pid ` + first.pid() + `.* has the interface eth0`)
	if exists(other.socket) || ipc.ReadSetup(a.socket).PID != first.Process.Pid {
		t.Error("a refused daemon left its socket, or changed the first one's setup file")
	}
	a.stream(b)
}

func TestStaleSocketIsReplaced(t *testing.T) {
	a, b := newPair(t)
	a.serve().signal(unix.SIGKILL).exits(killed)
	if !exists(a.socket) {
		t.Fatal("there is no stale socket")
	}
	a.srcpd(cli.ExitFailure, "status").logged("not running")
	a.serve().awaitLog("msg=serving")
	a.stream(b)
}

func TestFileAtSocketPathIsLeftAlone(t *testing.T) {
	a, _ := newPair(t)
	must(t, os.WriteFile(a.socket, []byte("precious"), 0o600))
	a.srcpd(cli.ExitFailure, "--iface", "eth0").logged("exists and is not a socket")
	matches(t, readFile(t, a.socket), `\Aprecious\z`)
	must(t, os.Remove(a.socket))
	a.expectNoTrace()
}

func TestWithoutPrivileges(t *testing.T) {
	a, _ := newPair(t)
	a.as(nobody).srcpd(cli.ExitFailure, "--iface", "eth0").logged("CAP_NET_RAW.*srcpd check")
	a.expectNoTrace()
}

func TestWorkersArePinnedAndShareQueues(t *testing.T) {
	const queues = 4
	a, b := newPair(t, testlan.Queues(queues))
	var allowed unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &allowed))
	var cpus []string
	for cpu := 0; cpu < maxCPUs && len(cpus) < 2; cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, decimal(cpu))
		}
	}
	d := a.with("GOMAXPROCS", "1").serve("--cpus", strings.Join(cpus, ","), "--metrics", "127.0.0.1:0")
	a.stream(b)

	threads, err := filepath.Glob("/proc/" + d.pid() + "/task/*/status")
	must(t, err)
	var states string
	for _, thread := range threads {
		states += readFile(t, thread)
	}
	status := a.srcpd(cli.ExitSuccess, "status")
	for i, cpu := range cpus {
		matches(t, states, `^Cpus_allowed_list:\s+`+cpu+`$`)
		status.printed(fmt.Sprintf(`^%d +%s +%d +[01]$`, i, cpu, queues/len(cpus)))
	}
	matches(t, a.scrape(d), fmt.Sprintf("^go_sched_gomaxprocs_threads %d$", len(cpus)+1))
}

func TestImpossibleCPU(t *testing.T) {
	a, _ := newPair(t)
	a.srcpd(cli.ExitFailure, "--iface", "eth0", "--cpus", "1023").logged("CPU 1023.*offline")
	a.expectNoTrace()
}
