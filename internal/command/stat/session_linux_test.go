package stat_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
)

// startWith keeps the test's own user, who can read its files.
func startWith(host *testlan.Host, environment []string, args ...string) (pid string) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), environment...)
	host.Start(cmd)
	return strconv.Itoa(cmd.Process.Pid)
}

// awaitColumns waits for a session whose reader has stalled, with that identity and path.
func awaitColumns(t *testing.T, pid, identity, path, limit string) {
	t.Helper()
	line := regexp.MustCompile(`:\d+ +` + regexp.QuoteMeta(identity) + ` +` + path + ` .* ` + limit + `\n`)
	awaitMatch(t, pid, line)
}

func TestShowsAKeyedSessionThroughTheDaemon(t *testing.T) {
	a, b := testlan.Pair(t)
	dir, key := t.TempDir(), srcp.NewKey()
	keyFile, socket := filepath.Join(dir, "key"), filepath.Join(dir, "srcpd.sock")
	testkit.Must(t, os.WriteFile(keyFile, []byte(key.Export()), 0o600))
	startWith(a, nil, "srcpd", "--iface", "eth0", "--socket", socket)
	receiver := startWith(b, []string{"SRCP_KEY_FILE=" + keyFile}, "reader", "udp", "stalls")
	sender := startWith(a, []string{"SRCP_KEY_FILE=" + keyFile, "SRCP_DAEMON=" + socket}, "writer", "daemon", b.IP4.String()+":7000")
	awaitColumns(t, sender, "key "+key.Fingerprint(), "daemon", "the peer's program reads too slowly")
	awaitColumns(t, receiver, "key "+key.Fingerprint(), "udp", "this program reads too slowly")
}

func TestShowsTheNameInThePeersCertificate(t *testing.T) {
	a, b := testlan.Pair(t)
	authority := testpki.NewAuthority("cluster")
	receiver := startWith(b, authority.Files(t, "shop.test").Environment(), "reader", "udp", "stalls")
	environment := append(authority.Files(t, "buyer.test").Environment(), "SRCP_SERVER_NAME=shop.test")
	sender := startWith(a, environment, "writer", "udp", b.IP4.String()+":7000")
	awaitColumns(t, sender, "shop.test", "udp", "the peer's program reads too slowly")
	awaitColumns(t, receiver, "buyer.test", "udp", "this program reads too slowly")
}

// A program that exits while all are listed is in this state too.
func TestAProgramThatHasExitedIsGone(t *testing.T) {
	cmd := exec.Command("srcpstat", "--version")
	testkit.Must(t, cmd.Start())
	defer func() { _ = cmd.Wait() }()
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}
	testkit.Must(t, err)
	out, _ := srcpstat(0, strconv.Itoa(cmd.Process.Pid))
	testkit.Contains(t, out, "there is no such process")
}
