package stat_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/command/srcpd"
	"github.com/srcp/srcp/internal/command/stat"
	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

const patience = 30 * time.Second

// These users run nothing else, so a listing of all their programs has only a test's own.
var owner, stranger = uint32(3_000_000 + 2*os.Getpid()), owner + 1

func TestMain(m *testing.M) {
	programs := map[string]func([]string) int{"srcpstat": stat.Main, "srcpd": srcpd.Main, "reader": reader, "writer": writer}
	os.Exit(testlan.Main(programs, func(string) int { return m.Run() }))
}

// reader takes a path, and "reads" or "stalls".
func reader(args []string) int {
	conn := testkit.Value(testkit.Value(srcp.ListenStream(":7000", srcp.Config{Path: srcp.Path(args[0])})).Accept())
	if args[1] == "reads" {
		_, _ = io.Copy(io.Discard, conn)
	}
	time.Sleep(time.Hour)
	return 0
}

// writer takes a path and an address, and writes without end.
func writer(args []string) int {
	for ; ; time.Sleep(10 * time.Millisecond) {
		conn, err := srcp.Dial(context.Background(), args[1], srcp.Config{Path: srcp.Path(args[0])})
		for block := make([]byte, 64<<10); err == nil; {
			_, err = conn.Write(block)
		}
	}
}

func command(uid uint32, args ...string) *exec.Cmd {
	// Other users may not reach the test binary by its name.
	cmd := exec.Command("/proc/self/exe")
	cmd.Args, cmd.Dir, cmd.SysProcAttr = args, "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}

func start(host *testlan.Host, args ...string) (pid string) {
	cmd := command(owner, args...)
	host.Start(cmd)
	return strconv.Itoa(cmd.Process.Pid)
}

func srcpstat(uid uint32, args ...string) (string, error) {
	out, err := command(uid, append([]string{"srcpstat"}, args...)...).CombinedOutput()
	return string(out), err
}

func await(t *testing.T, pid, words string) string {
	t.Helper()
	return awaitMatch(t, pid, regexp.MustCompile(regexp.QuoteMeta(words)))
}

// awaitMatch asks as root, from outside the program's network namespace.
func awaitMatch(t *testing.T, pid string, words *regexp.Regexp) (out string) {
	t.Helper()
	for begun := time.Now(); !words.MatchString(out); time.Sleep(20 * time.Millisecond) {
		if time.Since(begun) > patience {
			t.Fatalf("srcpstat never said %q, but:\n%s", words, out)
		}
		out, _ = srcpstat(0, pid)
	}
	t.Log(out)
	return out
}

func TestTellsWhatLimitsASession(t *testing.T) {
	const slow, lossy, fallback = "the peer's program reads too slowly", "the network loses packets", "fell back to UDP"
	for _, c := range []struct {
		name, path, reading string
		lossPerMille        int
		want, wrong         string
	}{
		{"slow reader", "udp", "stalls", 0, slow, fallback},
		{"lossy link", "udp", "reads", 100, lossy, fallback},
		{"no privileges", "auto", "reads", 0, fallback, "this program reads"},
	} {
		t.Run(c.name, func(t *testing.T) {
			lan := testlan.Bridged(t, 2, testlan.Wire())
			if c.lossPerMille > 0 {
				lan.Lose(c.lossPerMille)
			}
			address := lan.Hosts[1].IP4.String() + ":7000"
			receiver, sender := start(lan.Hosts[1], "reader", c.path, c.reading), start(lan.Hosts[0], "writer", c.path, address)
			if out := await(t, sender, c.want); strings.Contains(out, c.wrong) || !strings.Contains(out, address) {
				t.Errorf("want %s, and no %q", address, c.wrong)
			}
			if c.reading == "stalls" {
				await(t, receiver, "this program reads too slowly")
			}
		})
	}
}

func TestOnlyTheOwnerAndRootMayAsk(t *testing.T) {
	host, _ := testlan.Pair(t)
	pid := start(host, "reader", "udp", "stalls")
	await(t, pid, "no sessions")
	host.Do(func() {
		out, err := srcpstat(stranger, pid)
		if err == nil || !strings.Contains(out, "only the program's own user and root") || strings.Contains(out, "sessions") {
			t.Errorf("a stranger got %v: %s", err, out)
		}
		out, err = srcpstat(stranger)
		testkit.Must(t, err)
		testkit.Contains(t, out, "No program")

		out, err = srcpstat(owner, "--json")
		testkit.Must(t, err)
		var got struct {
			Version  int
			Programs []struct{ PID int }
		}
		testkit.Must(t, json.Unmarshal([]byte(out), &got))
		testkit.Equal(t, "version and programs", fmt.Sprint(got), "{1 [{"+pid+"}]}")
	})
}

// pose answers in the name of a process.
func pose(t *testing.T, pid int, answer string) {
	l, err := net.Listen("unix", fmt.Sprintf("@srcp/stat/%d/0", pid))
	testkit.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = io.WriteString(conn, answer)
			_ = conn.Close()
		}
	}()
}

func TestBelievesNoImpostor(t *testing.T) {
	host, _ := testlan.Pair(t)
	pid := start(host, "reader", "udp", "stalls")
	await(t, pid, "no sessions")
	host.Do(func() {
		pose(t, testkit.Value(strconv.Atoi(pid)), `srcpstat 1 ok`+"\n"+`{"sessions":[{"identity":"forged"}]}`)
	})
	out, err := srcpstat(0, pid)
	testkit.Must(t, err)
	testkit.Contains(t, out, "no sessions")
}

func TestOddAnswers(t *testing.T) {
	for _, c := range []struct{ answer, want string }{
		{"srcpstat 1 ok\n" + `{"sessions":[{"identity":"a\u001b\nb"}],"refused":[{"detail":"\u001b"}]}`, "a  b"},
		{"srcpstat 1 ok\n" + `{"sessions":[`, "cut short"},
		{"srcpstat 2 ok\n{}", "format 2"},
		{"", "no SRCP endpoint"},
	} {
		t.Run(c.want, func(t *testing.T) {
			pose(t, os.Getpid(), c.answer)
			out, _ := srcpstat(uint32(os.Geteuid()), strconv.Itoa(os.Getpid()))
			if !strings.Contains(out, c.want) || strings.Contains(out, "\x1b") {
				t.Errorf("got %q", out)
			}
		})
	}
}
