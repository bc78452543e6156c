package cat_test

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

func TestSecondSenderIsRefused(t *testing.T) {
	stdin, feed := pipe(t)
	l, address := process{}.listen(t)
	first := process{stdin: stdin}.start(t, address)
	put(t, feed, "first")
	l.out.await(t, "first")
	process{stdin: strings.NewReader("second")}.start(t, address).fails("busy with another sender")
	must(t, feed.Close())
	first.succeeds()
	l.succeeds().wrote("first")
}

func TestKeepOpenQueuesAndSurvives(t *testing.T) {
	t.Parallel()
	stdin, feed := pipe(t)
	l, address := process{}.listen(t, "-k")
	first := process{stdin: stdin}.start(t, address)
	put(t, feed, "first")
	l.out.await(t, "first")
	a, b := random(1<<20), random(1<<20)
	second := process{stdin: strings.NewReader(a)}.start(t, "-v", address)
	second.log.await(t, "connected")
	third := process{stdin: strings.NewReader(b)}.start(t, address)
	second.staysFor(500 * time.Millisecond)
	l.wrote("first")
	first.signal(syscall.SIGKILL)
	second.succeeds()
	third.succeeds()
	l.saidOnly("killed")
	l.signal(syscall.SIGTERM)
	l.exits(1, notice).wrote("first" + a + b)
}

func TestKeepOpenSharesInput(t *testing.T) {
	stdin, feed := pipe(t)
	_, address := process{stdin: stdin}.listen(t, "-k", "-q0")
	process{stdin: strings.NewReader("first")}.start(t, address).succeeds().wrote("")
	// The read begun for the first sender gets this.
	put(t, feed, "for the second")
	must(t, feed.Close())
	process{}.start(t, address).succeeds().wrote("for the second")
	process{}.start(t, address).succeeds().wrote("")
}

func TestKeepOpenEndsWithItsOutput(t *testing.T) {
	l, address := process{stdout: open(t, "/dev/full", os.O_WRONLY)}.listen(t, "-k")
	process{stdin: strings.NewReader("x")}.start(t, address).fails("no space left")
	l.fails("no space left")
}

// staysSmall checks a running process's peak memory. Its rusage would include
// that of the test, from which it was forked.
func (p *process) staysSmall() {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(p.t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	must(p.t, err)
	p.t.Logf("%v: peak of %d MiB", p.cmd.Args[1:], kib>>10)
	if kib >= 64<<10 {
		p.t.Error("that is not under 64 MiB")
	}
}

func TestMemoryWithAFullQueue(t *testing.T) {
	output, stdout := pipe(t)
	l, address := process{stdin: endless(t), stdout: stdout}.listen(t, "-k")
	c := process{stdin: endless(t), stdout: stalled(t)}.start(t, address)
	_, err := io.CopyN(io.Discard, output, 200<<20)
	must(t, err)
	data := make([]byte, 256<<10)
	for range 255 {
		conn, err := srcp.Dial(t.Context(), address, srcp.Config{Path: srcp.PathUDP})
		must(t, err)
		defer func() { _ = conn.Abort("the test is over") }()
		_, err = conn.Write(data)
		must(t, err)
	}
	process{}.start(t, address).fails("limit of waiting senders")
	l.staysFor(time.Second)
	l.staysSmall()
	c.staysSmall()
}

func TestKeepOpenDropsSendersThatFailedInTheQueue(t *testing.T) {
	stdin, feed := pipe(t)
	l, address := process{}.listen(t, "-k")
	first := process{stdin: stdin}.start(t, address)
	put(t, feed, "first")
	l.out.await(t, "first")
	process{stdin: strings.NewReader("impatient")}.start(t, "-w0.3", address).fails("no data moved")
	must(t, feed.Close())
	first.succeeds()
	process{stdin: strings.NewReader(" last")}.start(t, address).succeeds()
	l.saidOnly("no data moved")
	l.out.await(t, " last")
	l.wrote("first last")
}

func TestKeepOpenOffersAFileAgainAfterAFailure(t *testing.T) {
	data := random(20 << 20)
	_, address := process{stdin: fileOf(t, data)}.listen(t, "-k")
	process{stdout: open(t, "/dev/full", os.O_WRONLY)}.start(t, address).fails("no space left")
	process{}.start(t, address).succeeds().wrote(data)
}
