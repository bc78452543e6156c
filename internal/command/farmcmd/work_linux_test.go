package farmcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp/farm"
)

// withChild is a script that names itself and a child in the file "pids", and never ends.
const withChild = `sleep 600 & echo $$ $! >pids; wait`

// tethered reports whether startTethered has made its last call for a command, which starts running earlier.
func tethered(t *testing.T, pid int) bool {
	info, err := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/3", pid))
	must(t, err)
	var position, flags int
	_, err = fmt.Sscanf(string(info), "pos: %d\nflags: %o", &position, &flags)
	must(t, err)
	return flags&syscall.O_ASYNC != 0
}

func TestCommandsEndWithTheirWorker(t *testing.T) {
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 1, syscall.SIGTERM: 1, syscall.SIGKILL: killed} {
		t.Run(signal.String(), func(t *testing.T) {
			f := newFolder(t)
			server := f.serve("--items 1 --attempts 1")
			worker := f.work(server, "--name ann", withChild)
			pids := f.pids()
			if signal == syscall.SIGKILL { // A signal that can be caught must work at any moment.
				await(t, "the worker to finish starting the command", func() bool { return tethered(t, pids[0]) })
			}
			worker.signal(signal).exits(code)
			awaitState(t, pids, dead)
			f.work(server, "", listItems).exits(0)
			equal(t, server.exits(0).stdout.String(), numbers(1))
			server.says(`(?m)^ann +0 +0.0% +0 +0 +1 +\S+ +unknown$`)
		})
	}
}

func TestUnfitWorkerLeaves(t *testing.T) {
	f := newFolder(t)
	server := f.serve("--items 1 --attempts 1")
	work := "work " + server.address() + " --path udp --sysfs . -- "
	// The program's name is never filled in.
	f.write("0", "#!/bin/sh\necho wrong\n")
	f.srcpfarm(work + "./{from}").exits(1).says(`cannot do the job.*\{from\}`)
	f.write("broken", "#!/nonexistent\n")
	f.srcpfarm(work + "./broken").exits(1).says("cannot do the job.*broken")
	f.srcpfarm(work + "echo {from}-{to},{to}").exits(0)
	equal(t, server.exits(0).stdout.String(), "0-1,1\n")
	f.srcpfarm("work --wait 1ms --path udp " + server.address() + " -- true").exits(1).says("no coordinator")
}

func TestHeatStopsCommands(t *testing.T) {
	f := newFolder(t)
	const zone = "class/thermal/thermal_zone0/"
	f.write(zone+"type", "cpu")
	f.write(zone+"temp", "50000")
	server := f.serve("--items 1")
	worker := f.work(server, "--max-cpu-temp 60", withChild)
	pids := f.pids()
	for range 2 {
		f.write(zone+"temp", "65000")
		awaitState(t, pids, stopped)
		f.write(zone+"temp", "50000")
		awaitState(t, pids, alive)
	}
	worker.signal(os.Interrupt).exits(1).says("pausing: the processor is at 65.0 °C.*\n.*going on")
	equal(t, strings.Count(worker.stderr.String(), "pausing"), 1)
	server.signal(os.Interrupt).exits(1).says("65.0 °C")
}

// script is a command that runs in the folder.
func (f folder) script(text string) *command {
	c, err := newCommand([]string{"sh", "-c", `cd "$0"; ` + text, f.path}, false)
	must(f.t, err)
	return c
}

func TestChunkStartsPausedAndIsDropped(t *testing.T) {
	f := newFolder(t)
	c := f.script(withChild)
	c.groups.pause(true)
	ctx, drop := context.WithCancel(t.Context())
	defer drop()
	ended := make(chan error, 1)
	go func() { ended <- c.run(ctx, farm.Chunk{To: 1}, io.Discard) }()
	var leader []int
	await(t, "the command", func() bool {
		c.groups.mu.Lock()
		defer c.groups.mu.Unlock()
		for _, p := range c.groups.leaders {
			leader = append(leader, p.Pid)
		}
		return leader != nil
	})
	awaitState(t, leader, stopped)
	c.groups.pause(false)
	pids := f.pids()
	drop()
	equal(t, <-ended, context.Canceled)
	awaitState(t, pids, dead)
}

func TestChildThatHoldsOnlyTheInput(t *testing.T) {
	f := newFolder(t)
	var got strings.Builder
	unread := farm.Chunk{To: 1, Inputs: [][]byte{make([]byte, 1<<20)}}
	must(t, f.script(`exec 4<&0; sleep 600 <&4 >/dev/null 2>&1 & echo $! >pids; echo done`).run(t.Context(), unread, &got))
	equal(t, got.String(), "done\n")
	awaitState(t, f.pids(), dead)
}

func TestLateOutputIsAwaitedAndItsItemNamed(t *testing.T) {
	f := newFolder(t)
	server := f.serve("--items 2 --schedule fcfs")
	worker := f.work(server, "--name ann", `[ $1 = 0 ] && exit; (until [ -e go ]; do sleep 0.1; done; echo late) & echo early`)
	worker.says("children keep its output open")
	server.says("item 1 is late.* on ann; --timeout")
	f.write("go", "")
	equal(t, server.exits(0).stdout.String(), "early\nlate\n")
}

func TestEndlessOutput(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	defer full.Close()
	err = newFolder(t).script("cat /dev/zero; sleep 600").run(t.Context(), farm.Chunk{To: 1}, full)
	equal(t, errors.Is(err, syscall.ENOSPC), true)
}

func TestJobsFitTheLimitOnOpenFiles(t *testing.T) {
	f := newFolder(t)
	server := f.serve("--items 60")
	worker := f.command("sh", "-c", `ulimit -n 128; exec srcpfarm work $0 --path udp --sysfs . --jobs 60 -- echo {}`, server.address())
	worker.exits(0).says("running 4 jobs at once, not 60.*--jobs.*ulimit -n")
	equal(t, server.exits(0).stdout.String(), numbers(60))
}

func TestWorkerTriesEveryAddressOfAName(t *testing.T) {
	f := newFolder(t)
	head, node := testlan.Pair(t)
	f.write("hosts", fmt.Sprintf("::1 head\n127.0.0.1 head\n10.77.0.99 head\n%s head\n", head.IP4))
	server := f.srcpfarm("serve --items 3 --path udp")
	head.Start(server.Cmd)
	worker := f.command("unshare", "--mount", "sh", "-c", "mount --bind hosts /etc/hosts && exec srcpfarm work head --path udp --sysfs . -- echo {}")
	node.Start(worker.Cmd)
	worker.exits(0)
	equal(t, server.exits(0).stdout.String(), numbers(3))
}
