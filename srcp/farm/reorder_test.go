package farm

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

func TestEarlyResultsSpillOrPushBack(t *testing.T) {
	const items, size = 6, reorderMemory / 4
	for folder, wantHorizon := range map[string]int{t.TempDir(): 0, t.TempDir() + "/missing": items - 1} {
		t.Setenv("TMPDIR", folder)
		l := reorderBuffer{early: map[int]entry{}}
		add := func(item int) {
			r := schedule.Range{From: item, To: item + 1}
			l.add(entry{Range: r, body: encodeBody(outcome{r, [][]byte{bytes.Repeat([]byte{byte(item)}, size)}})})
		}
		for item := 1; item < items; item++ {
			add(item)
		}
		if l.horizon() != wantHorizon {
			t.Fatalf("in %s the horizon is %d with %d bytes in memory, want %d", folder, l.horizon(), l.held, wantHorizon)
		}
		add(0)
		err := l.deliver(func(r Result) error {
			if bytes.Count(r.Data, []byte{byte(r.From)}) != size {
				t.Errorf("the result of item %d has changed", r.From)
			}
			return nil
		})
		if err != nil || l.next != items || l.held != 0 || l.spill != nil || l.horizon() != 0 {
			t.Errorf("delivery gave %v, and left %+v", err, l)
		}
	}
}

func TestSpoolsShareABudget(t *testing.T) {
	var used atomic.Int64
	piece := bytes.Repeat([]byte("spool"), 1<<20)
	spools := make([]spool, 8)
	for i := range spools {
		spools[i] = spool{used: &used, limit: len(piece) + 1}
		_, first := spools[i].Write(piece[:1])
		if _, err := spools[i].Write(piece[1:]); errors.Join(first, err) != nil || used.Load() > spoolMemory {
			t.Fatalf("spool %d: %v, with %d bytes in memory", i, errors.Join(first, err), used.Load())
		}
	}
	for i := range spools {
		if got, err := spools[i].bytes(); err != nil || !bytes.Equal(got, piece) {
			t.Errorf("spool %d has changed: %v", i, err)
		}
		if _, err := spools[i].Write(piece[:2]); !errors.Is(err, tooLargeError(len(piece)+1)) {
			t.Errorf("passing the limit gives %v", err)
		}
		spools[i].close()
	}
	if used.Load() != 0 {
		t.Errorf("%d bytes were not given back", used.Load())
	}
}
