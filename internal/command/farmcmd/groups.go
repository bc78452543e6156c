package farmcmd

import (
	"os"
	"os/exec"
	"slices"
	"sync"
)

// groups is the running commands, each the leader of a process group that holds its children.
type groups struct {
	mu      sync.Mutex
	leaders []*os.Process
	// paused is for the sensors, and suspended for the user.
	paused, suspended bool
}

// child is a command that has started, and our ends of its pipes.
type child struct {
	stdin, stdout, stderr *os.File
	// release kills what is left of its group. The goroutine that started it must call it.
	release func()
}

// maxStarting is how many commands start at once. Each holds twice the descriptors meanwhile.
const maxStarting = 8

var starting = make(chan struct{}, maxStarting)

func (g *groups) start(cmd *exec.Cmd, withInput bool) (c *child, err error) {
	starting <- struct{}{}
	defer func() { <-starting }()
	var ours, theirs []*os.File
	defer func() { closeAll(theirs) }()
	pipe := func(toChild bool) (our, their *os.File) {
		if err == nil {
			if our, their, err = os.Pipe(); toChild {
				our, their = their, our
			}
			ours, theirs = append(ours, our), append(theirs, their)
		}
		return our, their
	}
	c = &child{}
	c.stdout, cmd.Stdout = pipe(false)
	c.stderr, cmd.Stderr = pipe(false)
	if withInput {
		c.stdin, cmd.Stdin = pipe(true)
	}
	var untether func()
	if leadGroup(cmd); err == nil {
		untether, err = startTethered(cmd)
	}
	if err != nil {
		closeAll(ours)
		return nil, err
	}
	g.add(cmd.Process)
	c.release = func() {
		g.remove(cmd.Process)
		untether()
		closeAll(ours)
	}
	return c, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // It may be nil, or closed already.
	}
}

func (g *groups) add(leader *os.Process) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.leaders = append(g.leaders, leader); g.paused || g.suspended {
		pauseGroup(leader, true)
	}
}

func (g *groups) remove(leader *os.Process) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leaders = slices.DeleteFunc(g.leaders, func(p *os.Process) bool { return p == leader })
	_ = killGroup(leader) // It is usually empty.
}

func (g *groups) pause(paused bool) { g.set(&g.paused, paused) }

func (g *groups) suspend(suspended bool) { g.set(&g.suspended, suspended) }

func (g *groups) set(reason *bool, holds bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	*reason = holds
	for _, leader := range g.leaders {
		pauseGroup(leader, g.paused || g.suspended)
	}
}
