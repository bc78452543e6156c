package farm_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"go.uber.org/goleak"

	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/srcp/farm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

var must = testkit.MustAll

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	testkit.Equal(t, what, got, want)
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	return testkit.Receive(t, c, patience)
}

func listen(t *testing.T, job farm.Job) *farm.Coordinator {
	t.Helper()
	c, err := farm.Listen("127.0.0.1:0", job)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func square(_ context.Context, item farm.Item) ([]byte, error) {
	return appendSquare(make([]byte, 0, 16), item), nil
}

// appendSquare avoids fmt, which is slow under the race detector.
func appendSquare(text []byte, item farm.Item) []byte {
	text = strconv.AppendInt(text, int64(item.Index)*int64(item.Index), 10)
	return append(append(text, item.Input...), '\n')
}

func squares(items int) string {
	var text []byte
	for i := range items {
		text = appendSquare(text, farm.Item{Index: i})
	}
	return string(text)
}

// start runs a worker, which has no sensors unless it is given some.
func start(ctx context.Context, address string, config farm.Worker, f func(context.Context, farm.Item) ([]byte, error)) <-chan error {
	if config.Sysfs == nil {
		config.Sysfs = fstest.MapFS{}
	}
	ended := make(chan error, 1)
	go func() { ended <- farm.Work(ctx, address, config, f) }()
	return ended
}

type ending struct {
	farm.Report
	output string
	err    error
}

// collect runs a coordinator, and checks that its results come once and in order.
func collect(ctx context.Context, c *farm.Coordinator) <-chan ending {
	ended := make(chan ending, 1)
	go func() {
		var output strings.Builder
		next := 0
		report, err := c.Run(ctx, func(r farm.Result) error {
			if r.From != next || r.To <= r.From {
				return fmt.Errorf("items %d to %d came in place of %d", r.From, r.To, next)
			}
			next = r.To
			output.Write(r.Data)
			return nil
		})
		ended <- ending{report, output.String(), err}
	}()
	return ended
}

func wantSquares(t *testing.T, ended <-chan ending, items int) farm.Report {
	t.Helper()
	return checkSquares(t, await(t, ended), items)
}

func checkSquares(t *testing.T, e ending, items int) farm.Report {
	t.Helper()
	must(t, e.err)
	wantEqual(t, "the output", e.output, squares(items))
	counted := e.Resumed
	for _, w := range e.Workers {
		counted += w.Items
	}
	wantEqual(t, "the number of items in the report", counted, items)
	return e.Report
}
