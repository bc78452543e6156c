package farm_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/srcp/srcp/srcp/farm"
)

func TestAWorkerOutlastsItsCoordinator(t *testing.T) {
	t.Parallel()
	const items, halt = 1000, 400
	each(t, []string{"", "another"}, func(t *testing.T, successor string) {
		job := farm.Job{Items: items, Schedule: "fcfs", Chunk: 10, Journal: t.TempDir() + "/journal"}
		first := listen(t, job)
		ctx, stop := context.WithCancel(patient(t))
		defer stop()
		var computed [items]atomic.Int32
		waiting := make(chan error, 9)
		worker := start(patient(t), first.Addr().String(), farm.Worker{OnConnect: func(err error) { waiting <- err }}, func(ctx context.Context, item farm.Item) ([]byte, error) {
			if computed[item.Index].Add(1) == 1 && item.Index == halt {
				stop()
				<-ctx.Done()
			}
			return square(ctx, item)
		})
		wantEqual(t, "the first run's error", await(t, collect(ctx, first)).err, context.Canceled)
		wantEqual(t, "whether the worker says that it waits", await(t, waiting) != nil, true)

		if successor != "" {
			job.Name, job.Journal = successor, ""
		}
		second, err := farm.Listen(first.Addr().String(), job)
		must(t, err)
		ctx, stop = context.WithCancel(patient(t))
		defer stop()
		ended := collect(ctx, second)
		if successor != "" {
			wantText(t, await(t, worker), "another job")
			stop()
			wantEqual(t, "the other job's output", await(t, ended).output, "")
			return
		}
		wantEqual(t, "the number of items resumed", wantSquares(t, ended, items).Resumed, halt)
		must(t, await(t, worker), await(t, waiting))
		for item := range halt {
			wantEqual(t, "the times that a stored item was computed", computed[item].Load(), 1)
		}
	})
}

// stored is the job of testdata/version1.journal, which every release must open.
var stored = farm.Job{Items: 30, Name: "squares", Schedule: "fcfs", Chunk: 10}

// reopen returns what a journal of these bytes gives with no worker, and its bytes afterwards.
func reopen(t *testing.T, job farm.Job, content []byte) (e ending, after []byte) {
	t.Helper()
	job.Journal = t.TempDir() + "/journal"
	must(t, os.WriteFile(job.Journal, content, 0o600))
	ctx, stop := context.WithCancel(patient(t))
	defer stop()
	job.Progress = func(farm.Progress) { stop() }
	if c, err := farm.Listen("127.0.0.1:0", job); err != nil {
		e.err = err
	} else if e = await(t, collect(ctx, c)); errors.Is(e.err, context.Canceled) {
		e.err = nil
	}
	after, err := os.ReadFile(job.Journal)
	must(t, err)
	return e, after
}

func storedJournal(t *testing.T) []byte {
	whole, err := os.ReadFile("testdata/version1.journal")
	must(t, err)
	return whole
}

func TestAJournalCutAnywhereKeepsItsWholeRecords(t *testing.T) {
	t.Parallel()
	whole := storedJournal(t)
	var contents [][]byte
	for cut := range len(whole) + 1 {
		contents = append(contents, whole[:cut])
	}
	var resumed [4]atomic.Int32
	for batch := range slices.Chunk(contents, 64) {
		each(t, batch, func(t *testing.T, content []byte) {
			e, after := reopen(t, stored, content)
			must(t, e.err)
			wantEqual(t, "the output", e.output, squares(e.Resumed))
			wantEqual(t, "whether the journal is a start of the whole", bytes.HasPrefix(whole, after), len(content) >= len("srcpfarm journal 1"))
			resumed[e.Resumed/10].Add(1)
		})
	}
	// The heading has 84 bytes, and the records 51, 65 and 65.
	wantEqual(t, "the cuts for each number of records", [4]int32{resumed[0].Load(), resumed[1].Load(), resumed[2].Load(), resumed[3].Load()}, [4]int32{84 + 51, 65, 65, 1})
}

func TestRubbishAtTheEndOfAJournalIsATornRecord(t *testing.T) {
	t.Parallel()
	whole := storedJournal(t)
	two := whole[:len(whole)-65]
	each(t, [][]byte{make([]byte, 4096), []byte("rubbish, and more than a header of it"), append(slices.Clone(whole[len(two):len(whole)-1]), 0)}, func(t *testing.T, tail []byte) {
		e, after := reopen(t, stored, slices.Concat(two, tail))
		must(t, e.err)
		wantEqual(t, "the output", e.output, squares(20))
		wantEqual(t, "the journal", string(after), string(two))
	})
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	whole := storedJournal(t)
	damaged := func(at int) []byte { return slices.Concat(whole[:at], []byte{^whole[at]}, whole[at+1:]) }
	for _, c := range []struct {
		job     farm.Job
		content []byte
		want    string
	}{
		{farm.Job{Items: 31, Name: "squares"}, whole, "another job"},
		{farm.Job{Items: 30}, whole, "another job"},
		{farm.Job{Items: 30, Name: "squares", Input: func(int) []byte { return nil }}, whole, "another job"},
		{stored, []byte("my thesis\n"), "not a journal"},
		{stored, bytes.Replace(whole, []byte("journal 1"), []byte("journal 3"), 1), "newer version"},
		{stored, damaged(84 + 51), "damaged at byte 135"},
		{stored, damaged(84 + 20), "damaged at byte 84"},
		{stored, slices.Concat(whole, whole[84:][:51]), "overlap"},
	} {
		e, after := reopen(t, c.job, c.content)
		wantText(t, e.err, c.want)
		wantEqual(t, "the file", string(after), string(c.content))
	}
	job := farm.Job{Journal: t.TempDir() + "/journal"}
	listen(t, job)
	_, err := farm.Listen("127.0.0.1:0", job)
	wantText(t, err, "another coordinator")
}
