package farm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/srcp/srcp/srcp/farm"
)

// alone runs a job with a worker in this process.
func alone(t *testing.T, job farm.Job, config farm.Worker, f func(context.Context, farm.Chunk, io.Writer) error) ending {
	t.Helper()
	c, err := farm.New(job)
	must(t, err)
	ended := collect(patient(t), c)
	config.Sysfs = fstest.MapFS{}
	if err := c.Work(patient(t), config, f); !errors.Is(err, farm.ErrJobFailed) {
		must(t, err)
	}
	return await(t, ended)
}

func writeSquares(ctx context.Context, c farm.Chunk, w io.Writer) (err error) {
	for item := c.From; item < c.To && err == nil; item++ {
		data, _ := square(ctx, farm.Item{Index: item})
		_, err = w.Write(data)
	}
	return err
}

func TestAFailureRerunsNoOtherItem(t *testing.T) {
	t.Parallel()
	const items = 500
	var runs [items]atomic.Int32
	attempts := 0
	c := listen(t, farm.Job{Items: items, Schedule: "gss", KeepGoing: true, Copies: 1, OnAttempt: func(farm.Attempt) { attempts++ }})
	worker := start(patient(t), c.Addr().String(), farm.Worker{Jobs: 3}, func(ctx context.Context, item farm.Item) ([]byte, error) {
		data, err := square(ctx, item)
		if runs[item.Index].Add(1); item.Index%100 == 7 {
			err = errors.New("bad")
		}
		return data, err
	})
	e := await(t, collect(patient(t), c))
	wantEqual(t, "whether both ends know of the failures", errors.Is(e.err, farm.ErrItemsFailed) && errors.Is(await(t, worker), farm.ErrJobFailed), true)
	wantEqual(t, "the output", e.output, squares(items))
	wantEqual(t, "the failures and attempts", [2]int{e.Failed, attempts}, [2]int{5, items + 2*5})
	for item := range items {
		wantEqual(t, fmt.Sprint("the runs of item ", item), runs[item].Load(), map[bool]int32{false: 1, true: 3}[item%100 == 7])
	}
}

func TestATimeoutFindsTheItemThatHangsAChunk(t *testing.T) {
	t.Parallel()
	job := farm.Job{Items: 4, Chunk: 2, Timeout: 500 * time.Millisecond, Attempts: 2}
	e := alone(t, job, farm.Worker{}, func(ctx context.Context, c farm.Chunk, w io.Writer) error {
		if c.To == 4 {
			<-ctx.Done()
		}
		return writeSquares(ctx, c, w)
	})
	wantText(t, e.err, "item 3 failed")
	wantText(t, e.err, "timed out")
	wantEqual(t, "the output", e.output, squares(3))
}

func TestChunksShrinkForLargeResults(t *testing.T) {
	t.Parallel()
	largest := 0
	e := alone(t, farm.Job{Items: 16, Schedule: "awf"}, farm.Worker{}, func(_ context.Context, c farm.Chunk, w io.Writer) error {
		largest = max(largest, c.To-c.From)
		_, err := io.WriteString(w, strings.Repeat("x", (c.To-c.From)<<20))
		return err
	})
	must(t, e.err)
	wantEqual(t, "the size of the output", len(e.output), 16<<20)
	wantEqual(t, "whether chunks stayed small", largest <= 4, true)
}

func source(items int, end error) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) {
		if items--; items < 0 {
			return nil, end
		}
		return []byte("input"), nil
	}
}

func TestASourceThatFailsIsNoEndOfInput(t *testing.T) {
	t.Parallel()
	journal := t.TempDir() + "/journal"
	e := alone(t, farm.Job{Source: source(5000, io.ErrUnexpectedEOF), Journal: journal}, farm.Worker{Jobs: 2}, writeSquares)
	wantEqual(t, "whether the error is passed on", errors.Is(e.err, io.ErrUnexpectedEOF), true)
	wantEqual(t, "the output", e.output, squares(5000))
	e = alone(t, farm.Job{Source: source(9000, io.EOF), Journal: journal}, farm.Worker{Jobs: 2, EachItem: true}, writeSquares)
	must(t, e.err)
	wantEqual(t, "the output", e.output, squares(9000))
	wantEqual(t, "the number resumed", e.Resumed, 5000)
}

func TestANewJournalCutAnywhereIsCompleted(t *testing.T) {
	t.Parallel()
	job := farm.Job{Items: 4, Schedule: "fcfs", Chunk: 2, Input: func(int) []byte { return []byte("x") }, Journal: t.TempDir() + "/journal"}
	must(t, alone(t, job, farm.Worker{}, writeSquares).err)
	whole, err := os.ReadFile(job.Journal)
	must(t, err)
	for cut := len(whole); cut >= 0; cut -= 3 {
		must(t, os.WriteFile(job.Journal, whole[:cut], 0o600))
		first, second := alone(t, job, farm.Worker{}, writeSquares), alone(t, job, farm.Worker{}, writeSquares)
		must(t, first.err, second.err)
		wantEqual(t, "the outputs", first.output+second.output, squares(4)+squares(4))
		wantEqual(t, "the number resumed the second time", second.Resumed, 4)
	}
}
