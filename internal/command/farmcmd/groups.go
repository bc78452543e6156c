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
	paused  bool
}

// run is cmd.Run, except that nothing in the command's group outlives it.
func (g *groups) run(cmd *exec.Cmd) error {
	leadGroup(cmd)
	cmd.Cancel = func() error { return killGroup(cmd.Process) }
	release, err := startTethered(cmd)
	if err != nil {
		return err
	}
	defer release()
	g.add(cmd.Process)
	defer g.remove(cmd.Process)
	return cmd.Wait()
}

func (g *groups) add(leader *os.Process) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.leaders = append(g.leaders, leader); g.paused {
		pauseGroup(leader, true)
	}
}

func (g *groups) remove(leader *os.Process) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.leaders = slices.DeleteFunc(g.leaders, func(p *os.Process) bool { return p == leader })
	_ = killGroup(leader) // It is usually empty.
}

func (g *groups) pause(paused bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.paused = paused
	for _, leader := range g.leaders {
		pauseGroup(leader, paused)
	}
}
