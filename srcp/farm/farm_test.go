package farm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/farm"
)

// each runs cases all at once, since they mostly wait.
func each[C any](t *testing.T, cases []C, test func(*testing.T, C)) {
	var all sync.WaitGroup
	for i, c := range cases {
		all.Go(func() { t.Run(fmt.Sprint(i), func(t *testing.T) { test(t, c) }) })
	}
	all.Wait()
}

func TestEveryScheduleGivesEachResultOnce(t *testing.T) {
	t.Parallel()
	each(t, schedule.All, func(t *testing.T, s schedule.Schedule) {
		c := listen(t, farm.Job{Items: 2000, Schedule: s.Name, Chunk: 7, Quorum: 3})
		a, b := start(patient(t), c.Addr().String(), farm.Worker{Name: "a\x1b"}, square), start(patient(t), c.Addr().String(), farm.Worker{Jobs: 2, Speed: 3}, square)
		report := wantSquares(t, collect(patient(t), c), 2000)
		must(t, await(t, a), await(t, b))
		wantEqual(t, "the number of workers", len(report.Workers), 2)
		wantEqual(t, "whether an escape got through", strings.Contains(fmt.Sprint(report), "\x1b"), false)
	})
}

func TestChunksCarryTheirInput(t *testing.T) {
	t.Parallel()
	// Together they are more than one order can hold.
	big := bytes.Repeat([]byte{'x'}, farm.MaxInput/2+1)
	inputs := [][]byte{[]byte("a"), nil, big, big, []byte("b")}
	c := listen(t, farm.Job{Items: len(inputs), Schedule: "static", Input: func(item int) []byte { return inputs[item] }})
	ended := collect(patient(t), c)
	must(t, farm.WorkChunks(patient(t), c.Addr().String(), farm.Worker{}, func(_ context.Context, chunk farm.Chunk) (result []byte, _ error) {
		for i, input := range chunk.Inputs {
			result = fmt.Appendf(result, "%d:%v ", chunk.From+i, bytes.Equal(input, inputs[chunk.From+i]))
		}
		return append(result, '|'), nil
	}))
	wantEqual(t, "the output", await(t, ended).output, "0:true 1:true |2:true |3:true |4:true |")
}

func TestAJobOfNothingStillReleasesItsWorkers(t *testing.T) {
	t.Parallel()
	c := listen(t, farm.Job{})
	worker := start(patient(t), c.Addr().String(), farm.Worker{}, square)
	wantSquares(t, collect(patient(t), c), 0)
	must(t, await(t, worker))
	_, err := c.Run(patient(t), func(farm.Result) error { return nil })
	wantEqual(t, "whether a second run is refused", errors.Is(err, net.ErrClosed), true)
}

func TestTheChunkOfAWorkerThatLeavesOrHangsIsReissued(t *testing.T) {
	t.Parallel()
	each(t, []string{"leaves", "is unfit", "hangs"}, func(t *testing.T, fate string) {
		c := listen(t, farm.Job{Items: 500, Attempts: 1})
		ended, stuck := collect(patient(t), c), make(chan struct{})
		ctx, leave := context.WithCancel(patient(t))
		defer leave()
		first := start(ctx, c.Addr().String(), farm.Worker{}, func(ctx context.Context, item farm.Item) ([]byte, error) {
			if item.Index != 100 {
				return square(ctx, item)
			}
			if close(stuck); fate == "is unfit" {
				return nil, fmt.Errorf("no disk: %w", farm.ErrUnfit)
			} else if fate == "leaves" {
				leave()
			}
			<-ctx.Done()
			return nil, ctx.Err()
		})
		await(t, stuck)
		second := start(patient(t), c.Addr().String(), farm.Worker{}, square)
		report := wantSquares(t, ended, 500)
		must(t, await(t, second))
		want := map[string]error{"leaves": context.Canceled, "is unfit": farm.ErrUnfit}[fate]
		wantEqual(t, "whether the first worker ended as it should", errors.Is(await(t, first), want), true)
		wantEqual(t, "its chunks lost and failed", [2]int{report.Workers[0].Lost, report.Workers[0].Failed}, [2]int{1, 0})
	})
}

func TestAFailingItemIsFoundAndNamed(t *testing.T) {
	t.Parallel()
	c := listen(t, farm.Job{Items: 1000, Schedule: "gss", Attempts: 2})
	var alone atomic.Int32
	ended := collect(patient(t), c)
	err := farm.WorkChunks(patient(t), c.Addr().String(), farm.Worker{Name: "w", Jobs: 3}, func(_ context.Context, chunk farm.Chunk) ([]byte, error) {
		if chunk.From == 617 && chunk.To == 618 {
			alone.Add(1)
		}
		if chunk.From <= 617 && 617 < chunk.To || chunk.From <= 900 && 900 < chunk.To {
			panic("bad\nitem")
		}
		return []byte(squares(chunk.To)[len(squares(chunk.From)):]), nil
	})
	wantEqual(t, "whether the worker was told", errors.Is(err, farm.ErrJobFailed), true)
	e := await(t, ended)
	failure, ok := errors.AsType[*farm.ItemError](e.err)
	wantEqual(t, "whether it is an ItemError", ok, true)
	wantEqual(t, "the failure", *failure, farm.ItemError{Item: 617, Attempts: 2, Worker: "w", Reason: "panic: bad item"})
	wantEqual(t, "the output", e.output, squares(617))
	wantEqual(t, "the number of attempts", alone.Load(), 2)
}

func TestABrokenWorkerCondemnsNoItem(t *testing.T) {
	t.Parallel()
	c := listen(t, farm.Job{Items: 300, Quorum: 2})
	broken := start(patient(t), c.Addr().String(), farm.Worker{}, func(context.Context, farm.Item) ([]byte, error) { return nil, errors.New("broken") })
	sound := start(patient(t), c.Addr().String(), farm.Worker{}, square)
	report := wantSquares(t, collect(patient(t), c), 300)
	must(t, await(t, broken), await(t, sound))
	wantEqual(t, "whether any chunk failed", report.Workers[0].Failed+report.Workers[1].Failed > 0, true)
}

func TestStrangersGetNothingAndSpoilNothing(t *testing.T) {
	t.Parallel()
	member := srcp.Config{Key: srcp.NewKey()}
	c := listen(t, farm.Job{Items: 10, Network: member})
	ended := collect(patient(t), c)
	for _, key := range []srcp.Key{nil, srcp.NewKey()} {
		wantText(t, await(t, start(patient(t), c.Addr().String(), farm.Worker{Network: srcp.Config{Key: key}}, square)), "the same key")
	}
	conn, err := srcp.Dial(patient(t), c.Addr().String(), member)
	must(t, err)
	defer conn.Close()
	_, _ = conn.Write(bytes.Repeat([]byte("GET / HTTP/1.1\r\n"), 100))
	_, err = conn.Read(make([]byte, 1))
	wantText(t, err, "no worker's greeting")

	worker := start(patient(t), c.Addr().String(), farm.Worker{Network: member}, square)
	wantEqual(t, "the number of workers", len(wantSquares(t, ended, 10).Workers), 1)
	must(t, await(t, worker))
}

func TestAMillionItems(t *testing.T) {
	t.Parallel()
	const items = 1_000_000
	c := listen(t, farm.Job{Items: items, Journal: t.TempDir() + "/journal"})
	// Its time follows the machine's load, so only the limit of go test applies.
	worker := start(t.Context(), c.Addr().String(), farm.Worker{Jobs: 2}, square)
	if chunks := checkSquares(t, <-collect(t.Context(), c), items).Workers[0].Chunks; chunks > 2000 {
		t.Errorf("it took %d chunks", chunks)
	}
	must(t, await(t, worker))
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	for want, job := range map[string]farm.Job{
		"from 0 to": {Items: -1}, "chss, tatsa": {Schedule: "best"}, "negative": {Chunk: -1}, "is a directory": {Journal: t.TempDir()},
		"item 0 has": {Items: 1, Input: func(int) []byte { return make([]byte, farm.MaxInput+1) }},
	} {
		_, err := farm.Listen("127.0.0.1:0", job)
		wantText(t, err, want)
	}
	gone := listen(t, farm.Job{})
	must(t, gone.Close())
	for want, config := range map[string]farm.Worker{
		"from 1 to": {Jobs: -1}, "speed": {Speed: -1}, "above 0 °C": {MaxCPUCelsius: -1}, "no coordinator at": {Patience: time.Millisecond},
	} {
		wantText(t, await(t, start(patient(t), gone.Addr().String(), config, square)), want)
	}
	err := await(t, start(patient(t), gone.Addr().String(), farm.Worker{Patience: time.Nanosecond}, square))
	wantEqual(t, "whether an absence is told in the transport's terms", strings.Contains(err.Error(), "unconfirmed"), false)
	wantText(t, farm.Work(patient(t), "127.0.0.1", farm.Worker{}, square), "HOST:PORT")
}
