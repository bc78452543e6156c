//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/mpi"
)

const stepsFigure, meanFigure = "steps", "mean µs"

// mpiLoop is what every rank does. openmpi/rank.c does the same: change them together.
type mpiLoop struct {
	Step stepName
	// Window is the number of messages that a step sends to rank 1.
	Window int
	// Batch is the number of steps between two decisions on whether to go on.
	Batch int
}

// playRank prints figures only on rank 0.
func playRank(j *job) error {
	ours, isOurs := contenders[j.Contender].(srcpContender)
	step := steps[j.Loop.Step]
	if !isOurs || step == nil {
		return fmt.Errorf("it has no step %q", j.Loop.Step)
	}
	world, err := mpi.Init(context.Background(), mpi.Config{Rank: j.Rank, Size: j.Ranks, Server: j.Server.String(), Network: srcp.Config{Path: ours.path}})
	if err != nil {
		return err
	}
	s := newStepper(world, j.Size, j.Loop.Window)
	if _, err := s.timeSteps(step, j.Loop.Batch/10+1, j.warmUp()); err != nil {
		return err
	}
	times, err := s.timeSteps(step, j.Loop.Batch, j.Duration)
	if err != nil {
		return err
	}
	if err := s.checkPatterns(); err != nil {
		return err
	}
	stats := world.Stats()
	if !j.Server.Addr().IsLoopback() {
		if err := checkPath(stats, ours.path, j.Duration); err != nil {
			return err
		}
	}
	if err := world.Finalize(); err != nil || j.Rank != 0 {
		return err
	}
	f := j.stepFigures(times)
	maps.Copy(f, pathShares(stats))
	f.print()
	return nil
}

// timeSteps returns the microseconds of each step. Between batches, and untimed, rank 0
// tells the others whether length has passed.
func (s *stepper) timeSteps(step func(*stepper) error, batch int, length time.Duration) (times []float64, err error) {
	start := time.Now()
	for more := []bool{true}; more[0] && err == nil; {
		times = slices.Grow(times, batch)
		last := time.Since(start)
		for range batch {
			s.number++
			if err := step(s); err != nil {
				return nil, fmt.Errorf("step %d: %w", s.number, err)
			}
			now := time.Since(start)
			times, last = append(times, microseconds(now-last)), now
		}
		more[0] = last < length
		err = mpi.Bcast(s.world, more, 0)
	}
	return times, err
}

// stepFigures sums up rank 0's times, whichever contender took them.
func (j *job) stepFigures(times []float64) figures {
	slices.Sort(times)
	count, total := float64(len(times)), floats.Sum(times)
	f := figures{stepsFigure: count, medianFigure: percentile(times, 50), tailFigure: percentile(times, 99), meanFigure: total / count}
	bytes := j.Size * j.Loop.Window
	switch j.Loop.Step {
	case pingPongStep:
		bytes *= 2
	case barrierStep:
		f[secondsFigure] = total / 1e6
	}
	if j.Size > wordSize {
		f[bandwidthFigure] = count * float64(bytes) * 8 / total / 1e3
	}
	return f
}
