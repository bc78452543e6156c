//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/srcp/srcp/internal/test/farmsim"
	"github.com/srcp/srcp/srcp/farm"
)

func (j *job) scenario() *farmsim.Scenario {
	return farmsim.Unequal(j.Seed, farmsim.AllCosts[j.Seed%uint64(len(farmsim.AllCosts))])
}

// timeScale makes a scenario of 100 s last five times --time.
func (j *job) timeScale() float64 { return j.Duration.Seconds() / 20 }

func appendItem(b []byte, item int) []byte {
	return append(strconv.AppendInt(b, int64(item), 10), '\n')
}

// coordinate times a job from its first order to its last result, and checks each.
func coordinate(j *job) error {
	folder, err := os.MkdirTemp("", "srcp")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	var began, ended time.Time
	c, err := farm.Listen(j.Server.String(), farm.Job{Items: j.Size, Schedule: j.Contender, Quorum: j.Peers, Journal: folder + "/journal", Input: func(int) []byte {
		// Listen asks for every input too, but the first one asked for after it is an order's.
		if began.IsZero() && !ended.IsZero() {
			began = time.Now()
		}
		return nil
	}})
	if err != nil {
		return err
	}
	ended = time.Now()
	figures{}.print()
	var want []byte
	if _, err = c.Run(context.Background(), func(r farm.Result) error {
		for want = want[:0]; r.From < r.To; r.From++ {
			want = appendItem(want, r.From)
		}
		if r.To == j.Size {
			ended = time.Now()
		}
		if !bytes.Equal(r.Data, want) {
			return fmt.Errorf("the result of the items before %d is wrong", r.To)
		}
		return nil
	}); err != nil {
		return err
	}
	peak, err := peakMemory()
	figures{secondsFigure: ended.Sub(began).Seconds(), memoryFigure: peak, coordinatorFigure: cpuTime().Seconds()}.print()
	return err
}

// peakMemory is in MiB.
func peakMemory() (float64, error) {
	var kib float64
	status, err := os.ReadFile("/proc/self/status")
	if err == nil {
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(rest, &kib)
	}
	return kib / 1024, err
}

func quickWorker(j *job) error {
	return farm.Work(context.Background(), j.Server.String(), farm.Worker{}, func(_ context.Context, item farm.Item) ([]byte, error) {
		return appendItem(nil, item.Index), nil
	})
}

// slowedWorker sleeps for as long as its simulated twin would compute, since two cores
// cannot be sixteen machines.
func slowedWorker(j *job) error {
	s := j.scenario()
	device := s.Devices[j.Rank]
	var began time.Time
	return farm.WorkChunks(context.Background(), j.Server.String(), farm.Worker{Speed: device.Speed}, func(ctx context.Context, c farm.Chunk) (result []byte, _ error) {
		if began.IsZero() {
			began = time.Now()
		}
		var cost float64
		for item := c.From; item < c.To; item++ {
			cost, result = cost+s.Costs[item], appendItem(result, item)
		}
		early := min(cost/device.Speed, max(device.ChangeAt-time.Since(began).Seconds()/j.timeScale(), 0))
		seconds := s.Overhead + early + (cost-early*device.Speed)/device.LaterSpeed
		select {
		case <-time.After(time.Duration(seconds * j.timeScale() * float64(time.Second))):
			return result, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
}
