package farm_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"go.uber.org/goleak"

	"github.com/srcp/srcp/srcp/farm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %.200v, want %.200v", what, got, want)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("gave up waiting")
		panic("unreachable")
	}
}

func listen(t *testing.T, job farm.Job) *farm.Coordinator {
	t.Helper()
	c, err := farm.Listen("127.0.0.1:0", job)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func square(_ context.Context, item farm.Item) ([]byte, error) {
	return fmt.Appendf(nil, "%d%s\n", item.Index*item.Index, item.Input), nil
}

func squares(items int) string {
	var text strings.Builder
	for i := range items {
		fmt.Fprintln(&text, i*i)
	}
	return text.String()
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
	e := await(t, ended)
	must(t, e.err)
	wantEqual(t, "the output", e.output, squares(items))
	counted := e.Resumed
	for _, w := range e.Workers {
		counted += w.Items
	}
	wantEqual(t, "the number of items in the report", counted, items)
	return e.Report
}
