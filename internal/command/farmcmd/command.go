package farmcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/srcp/srcp/srcp/farm"
)

// pipeGrace is how long a command's children may keep its pipes open after it has ended.
const pipeGrace = 2 * time.Second

// command is what a worker runs for each chunk.
type command struct {
	program   string
	args      []string
	maxResult int
	groups    groups
	// warning is about children that are left behind.
	warning sync.Once
}

func newCommand(words []string) (*command, error) {
	if _, err := exec.LookPath(words[0]); err != nil {
		return nil, fmt.Errorf("%w: %w; no shell is involved, so name a program, or use sh -c", farm.ErrUnfit, err)
	}
	return &command{program: words[0], args: words[1:], maxResult: farm.MaxResult}, nil
}

func (c *command) run(ctx context.Context, chunk farm.Chunk) ([]byte, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout, stderr := &result{limit: c.maxResult, overflow: stop}, &complaints{}
	cmd := exec.CommandContext(ctx, c.program, c.argsFor(chunk)...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, stderr, pipeGrace
	if len(chunk.Inputs) > 0 {
		cmd.Stdin = bytes.NewReader(append(bytes.Join(chunk.Inputs, []byte("\n")), '\n'))
	}
	switch err := c.groups.run(cmd); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case cmd.Process == nil:
		return nil, fmt.Errorf("%w: %w", farm.ErrUnfit, err)
	case errors.Is(err, exec.ErrWaitDelay):
		c.warning.Do(func() {
			say("%s has ended before its children, whose further output is lost: make it wait for them", c.program)
		})
	case err != nil && stderr.lastLine() != "":
		return nil, fmt.Errorf("%w: %s", err, stderr.lastLine())
	case err != nil:
		return nil, err
	}
	return stdout.data, nil
}

func (c *command) argsFor(chunk farm.Chunk) (args []string) {
	bounds := strings.NewReplacer("{from}", strconv.Itoa(chunk.From), "{to}", strconv.Itoa(chunk.To))
	for _, arg := range c.args {
		args = append(args, bounds.Replace(arg))
	}
	return args
}
