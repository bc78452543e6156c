package xsk

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testlan"
)

// holdEnv makes the test binary hold queue 0 of the given interface until it is killed.
const holdEnv = "XSK_TEST_HOLD_INTERFACE"

func TestMain(m *testing.M) {
	index, err := strconv.Atoi(os.Getenv(holdEnv))
	if err != nil {
		os.Exit(m.Run())
	}
	_, err = Open(Config{Interface: index})
	fmt.Println(err)
	time.Sleep(time.Minute)
}

// held counts the process's sockets and its mappings of them.
func held(t *testing.T) int {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	return strings.Count(string(maps), "socket:") + testkit.CountDescriptors(t, "socket:")
}

func TestReopenAtOnce(t *testing.T) {
	a, _ := testlan.Pair(t)
	before := held(t)
	for range 50 {
		must(t, openOn(t, a, Config{RxFrames: 8, TxFrames: 8}).Close())
	}
	if after := held(t); after != before {
		t.Errorf("%d sockets and mappings, up from %d", after, before)
	}
}

func TestReopenAfterKill(t *testing.T) {
	a, _ := testlan.Pair(t)
	self, err := os.Executable()
	must(t, err)
	child := exec.Command(self)
	child.Env = append(os.Environ(), fmt.Sprint(holdEnv, "=", a.Index))
	out, err := child.StdoutPipe()
	must(t, err)
	a.Start(child)
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "<nil>\n" {
		t.Fatalf("the child's Open: %q", line)
	}
	must(t, child.Process.Kill())
	s := openOn(t, a, Config{})
	queue(t, s, numbered(0, 64))
	flush(t, s)
}

func TestOpenErrors(t *testing.T) {
	a, _ := testlan.Pair(t)
	openOn(t, a, Config{})
	before := held(t)
	for name, c := range map[string]struct {
		config Config
		want   error
	}{
		"no interface":     {Config{}, unix.EINVAL},
		"absent interface": {Config{Interface: 9999}, unix.ENODEV},
		"negative queue":   {Config{Interface: a.Index, Queue: -1}, unix.EINVAL},
		"absent queue":     {Config{Interface: a.Index, Queue: 1}, unix.EINVAL},
		"taken queue":      {Config{Interface: a.Index}, unix.EBUSY},
		"frame size":       {Config{Interface: a.Index, FrameSize: 1024}, unix.EINVAL},
		"odd count":        {Config{Interface: a.Index, RxFrames: 3}, unix.EINVAL},
		"negative count":   {Config{Interface: a.Index, TxFrames: -4}, unix.EINVAL},
		"huge count":       {Config{Interface: a.Index, TxFrames: 2 * maxFrames}, unix.EINVAL},
	} {
		a.Do(func() {
			if s, err := Open(c.config); s != nil || !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		})
	}
	if after := held(t); after != before {
		t.Errorf("%d sockets and mappings, up from %d", after, before)
	}
}

func TestErrorsNameTheRemedy(t *testing.T) {
	a, _ := testlan.Pair(t)
	check := func(err, want error, remedy string) {
		t.Helper()
		if !errors.Is(err, want) || !strings.Contains(err.Error(), remedy) {
			t.Errorf("got %v, want %v and a mention of %s", err, want, remedy)
		}
	}
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 0, Max: limit.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)) }()
	a.Do(func() {
		testlan.WithOnly(t, 0, func() {
			check(Permitted(), unix.EPERM, "CAP_NET_RAW")
			_, err := Open(Config{Interface: a.Index})
			check(err, unix.EPERM, "CAP_NET_RAW")
		})
		testlan.WithOnly(t, 1<<unix.CAP_NET_RAW, func() {
			must(t, Permitted())
			_, err := Open(Config{Interface: a.Index})
			check(err, unix.ENOBUFS, "locked memory")
		})
	})
}

func TestSocketProperties(t *testing.T) {
	a, _ := testlan.Pair(t, testlan.Queues(2))
	for queue, forceCopy := range []bool{false, true} {
		s := openOn(t, a, Config{Queue: queue, ForceCopy: forceCopy})
		flags, err := unix.FcntlInt(uintptr(s.FD()), unix.F_GETFD, 0)
		must(t, err)
		if flags&unix.FD_CLOEXEC == 0 || s.ZeroCopy() || s.MaxFrame() != 1792 {
			t.Errorf("descriptor flags %#x, ZeroCopy %v, MaxFrame %d", flags, s.ZeroCopy(), s.MaxFrame())
		}
	}
}

func TestUseAfterClose(t *testing.T) {
	a, _ := testlan.Pair(t)
	closed := openOn(t, a, Config{})
	closed.Reserve()
	must(t, closed.Close())
	for _, s := range []*Socket{closed, new(Socket)} {
		s.Commit(64)
		s.Release()
		if s.FD() != -1 || s.Pending() || s.Reserve() != nil || s.Receive(make([][]byte, 1)) != 0 {
			t.Error("a closed socket seems open")
		}
		_, flushErr := s.Flush()
		_, statsErr := s.Stats()
		if !errors.Is(flushErr, net.ErrClosed) || !errors.Is(statsErr, net.ErrClosed) {
			t.Errorf("Flush: %v; Stats: %v", flushErr, statsErr)
		}
		must(t, s.Close())
	}
}

func TestQueues(t *testing.T) {
	a, b := testlan.Pair(t, testlan.Queues(4))
	b.Run("ethtool", "-L", "eth0", "rx", "2")
	for _, c := range []struct {
		host *testlan.Host
		name string
		want int
		err  error
	}{
		{a, "eth0", 4, nil},
		{b, "eth0", 2, nil},
		{a, "lo", 1, nil},
		{a, "absent", 0, unix.ENODEV},
		{a, "longer-than-a-name-can-be", 0, unix.ENODEV},
	} {
		c.host.Do(func() {
			testlan.WithOnly(t, 0, func() {
				if got, err := Queues(c.name); got != c.want || !errors.Is(err, c.err) {
					t.Errorf("Queues(%q) = %d, %v, want %d, %v", c.name, got, err, c.want, c.err)
				}
			})
		})
	}
}
