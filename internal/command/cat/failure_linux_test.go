package cat_test

import (
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

// eitherEnd runs test twice, so that each of its two processes is the listener once.
func eitherEnd(t *testing.T, test func(t *testing.T, join func(a, b process, flags ...string) (_, _ *process))) {
	for _, first := range []string{"listener", "client"} {
		t.Run(first, func(t *testing.T) {
			test(t, func(a, b process, flags ...string) (_, _ *process) {
				if first == "client" {
					a, b = b, a
				}
				l, address := a.listen(t, flags...)
				c := b.start(t, append([]string{"-v", address}, flags...)...)
				l.log.await(t, "connection from")
				c.log.await(t, "connected to")
				if first == "client" {
					return c, l
				}
				return l, c
			})
		})
	}
}

func TestFailingToStart(t *testing.T) {
	process{}.start(t, "127.0.0.1", freePort(t)).fails("connection refused")
	_, address := process{}.listen(t)
	process{}.start(t, "-l", address).fails("address already in use")
}

func TestLocalFailuresReachBothEnds(t *testing.T) {
	eitherEnd(t, func(t *testing.T, join func(a, b process, flags ...string) (_, _ *process)) {
		gone, closedPipe := pipe(t)
		must(t, gone.Close())
		for cause, failing := range map[string]process{
			"no space left on device": {stdout: open(t, "/dev/full", os.O_WRONLY)},
			"broken pipe":             {stdout: closedPipe},
			"is a directory":          {stdin: open(t, t.TempDir(), os.O_RDONLY)},
		} {
			a, b := join(failing, process{stdin: strings.NewReader("x")})
			a.fails(cause)
			b.fails(cause)
		}
	})
}

func TestSignalsReachBothEnds(t *testing.T) {
	eitherEnd(t, func(t *testing.T, join func(a, b process, flags ...string) (_, _ *process)) {
		for name, signal := range map[string]syscall.Signal{"SIGINT": syscall.SIGINT, "SIGTERM": syscall.SIGTERM, "SIGHUP": syscall.SIGHUP} {
			victim := process{stdin: endless(t), wrapper: defaultSignals}
			a, b := join(victim, process{stdin: silent(t), stdout: stalled(t)})
			a.signal(signal)
			a.fails(name)
			b.fails(name)
		}
	})
}

func TestKilledPeer(t *testing.T) {
	t.Parallel()
	eitherEnd(t, func(t *testing.T, join func(a, b process, flags ...string) (_, _ *process)) {
		null := open(t, os.DevNull, os.O_WRONLY)
		for name, c := range map[string]struct {
			victim, survivor process
			flags            []string
		}{
			"idle":      {process{stdin: silent(t)}, process{stdin: silent(t)}, nil},
			"keyed":     {process{stdin: silent(t)}, process{stdin: silent(t)}, []string{"--key-file", fileOf(t, srcp.NewKey().Export()).Name()}},
			"sending":   {process{stdin: endless(t)}, process{stdout: null}, nil},
			"receiving": {process{stdout: null}, process{stdin: endless(t)}, nil},
			"stalled":   {process{stdin: endless(t)}, process{stdout: stalled(t)}, nil},
		} {
			victim, survivor := join(c.victim, c.survivor, c.flags...)
			survivor.staysFor(100 * time.Millisecond)
			victim.signal(syscall.SIGKILL)
			killed := time.Now()
			survivor.fails("killed")
			t.Logf("%s: noticed after %v", name, time.Since(killed))
		}
	})
}

func TestWaitLimitsConnecting(t *testing.T) {
	t.Parallel()
	mute, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer mute.Close()
	process{}.start(t, "-w", "0.3", mute.LocalAddr().String()).fails("no answer within 300ms")
	process{}.start(t, "-zw", "0.3", mute.LocalAddr().String()).fails("no answer within 300ms")
	process{}.start(t, "--timeout", "500ms", mute.LocalAddr().String()).fails("timed out")
}

func TestWaitLimitsOnlyIdleTime(t *testing.T) {
	t.Parallel()
	l, address := process{}.listen(t, "-w1")
	l.staysFor(1500 * time.Millisecond)
	stdin, feed := pipe(t)
	c := process{stdin: stdin}.start(t, address)
	for range 15 {
		put(t, feed, ".")
		c.staysFor(100 * time.Millisecond)
	}
	l.fails("no data moved for 1s")
	c.fails("no data moved for 1s")
}

func TestWaitSeesASlowReader(t *testing.T) {
	t.Parallel()
	output, stdout := pipe(t)
	l, address := process{stdout: stdout}.listen(t, "-w2")
	c := process{stdin: endless(t)}.start(t, "-w2", address)
	for range 40 {
		_, err := io.CopyN(io.Discard, output, 8<<10)
		must(t, err)
		c.staysFor(120 * time.Millisecond)
	}
	l.staysFor(0)
}
