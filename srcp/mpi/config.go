package mpi

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/srcp/srcp/internal/parallel/launcher"
	"github.com/srcp/srcp/srcp"
)

// Config holds the settings of a rank. The zero value takes all from the launcher.
type Config struct {
	// Rank and Size place the process in a job of up to 4096 ranks. If Size is 0, both come
	// from the launcher, and without one the process is a job of one.
	Rank, Size int
	// Server is rank 0's host, as "host" or "host:port", where the ranks find each other. They
	// then prefer the network that leads there. It defaults to $SRCP_SERVER, or else to what the
	// launcher says.
	Server string
	// Job is a name that keeps out the ranks of other jobs. It defaults to $SRCP_JOB, or else
	// to the launcher's.
	Job string
	// Topology is a text on which all ranks must agree. Package topo sets it.
	Topology string
	// StartTimeout is how long Init waits for the other ranks. It defaults to
	// $SRCP_START_TIMEOUT, or else to two minutes.
	StartTimeout time.Duration
	// Network holds the path, the key and the like. Its MaxMessage, MaxPeers, NoDelay and Events
	// are not used. KeepAlive defaults to half a second, or about a second in a job of over 10 ranks.
	// Rank 0 warns of a deadlock to its Logger, or else to slog's default.
	// With a MaxMemory of under 2 MiB for each rank, large messages may wait their turn.
	Network srcp.Config
}

const (
	defaultStartTimeout = 2 * time.Minute
	timeoutVariable     = "SRCP_START_TIMEOUT"
	// A larger job than smallJob has the endpoint's default, which adapts to the number of sessions.
	smallJob, smallKeepAlive = 10, 500 * time.Millisecond
)

func (c *Config) place() (p launcher.Place, err error) {
	switch {
	case c.Size == 0 && c.Rank == 0:
		if p, err = launcher.Find(os.Getenv); err != nil {
			return p, err
		}
	case c.Size < 1 || c.Size > launcher.MaxSize || c.Rank < 0 || c.Rank >= c.Size:
		return p, fmt.Errorf("Config.Rank is %d and Size %d: Size must be from 1 to %d, and Rank below it", c.Rank, c.Size, launcher.MaxSize)
	default:
		p = launcher.Place{Rank: c.Rank, Size: c.Size, Job: os.Getenv(launcher.JobVariable), Server: os.Getenv(launcher.ServerVariable)}
		p.Served = os.Getenv(launcher.ServedVariable) != ""
	}
	if c.Server != "" && c.Server != p.Server {
		p.Server, p.Served = c.Server, false
	}
	if !p.Served {
		p.Job = cmp.Or(c.Job, p.Job)
	}
	if p.Size > 1 && p.Server == "" {
		return p, fmt.Errorf("the launcher does not say where rank 0 runs: set %s to its host, as HOST or HOST:PORT, on every rank", launcher.ServerVariable)
	}
	return p, nil
}

func (c *Config) deadline(ctx context.Context) (time.Time, error) {
	timeout := c.StartTimeout
	if text := os.Getenv(timeoutVariable); timeout == 0 && text != "" {
		var err error
		if timeout, err = time.ParseDuration(text); err != nil || timeout <= 0 {
			return time.Time{}, fmt.Errorf("%s is %q: it must be a time with a unit, such as 90s or 5m", timeoutVariable, text)
		}
	}
	if timeout < 0 {
		return time.Time{}, fmt.Errorf("Config.StartTimeout is %v: it must not be negative", timeout)
	}
	timeout = cmp.Or(timeout, defaultStartTimeout)
	if end, ok := ctx.Deadline(); ok {
		// The rest is for hearing who is missing.
		left := time.Until(end)
		timeout = min(timeout, left-min(left/4, time.Second))
	}
	return time.Now().Add(timeout), nil
}

func (c *Config) network(size int) srcp.Config {
	n := c.Network
	n.MaxMessage, n.MaxPeers, n.NoDelay, n.Events = maxPiece, 0, true, true
	if size <= smallJob {
		n.KeepAlive = cmp.Or(n.KeepAlive, smallKeepAlive)
	}
	return n
}
