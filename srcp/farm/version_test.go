package farm

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp"
)

func checked[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestAWorkerOfTheFirstVersion(t *testing.T) {
	t.Parallel()
	for timeout, want := range map[time.Duration]int{0: firstVersion, time.Hour: piecesVersion} {
		c := checked(Listen("127.0.0.1:0", Job{Items: 1, Timeout: timeout}))(t)
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		results, ended := make(chan string, 1), make(chan struct{})
		go func() {
			defer close(ended)
			defer close(results)
			_, _ = c.Run(ctx, func(r Result) error { results <- string(r.Data); return nil })
		}()
		l := newLink(checked(srcp.Dial(ctx, c.Addr().String(), srcp.Config{}))(t))
		if w := checked(receiveGreetingAfter(l, hello{Version: firstVersion}))(t); w.Version != want {
			t.Errorf("with a timeout of %v the coordinator asks for version %d, want %d", timeout, w.Version, want)
		} else if want == firstVersion {
			checked(0, send(l, status{}))(t)
			checked(receive[order](l))(t)
			body := encodeBody(outcome{schedule.Range{To: 1}, [][]byte{[]byte("whole")}})
			checked(0, send(l, status{Finished: true, Record: append(recordHeader(body, nil), body...)}))(t)
			if got := <-results; got != "whole" {
				t.Errorf("the result is %q", got)
			}
		}
		_ = l.conn.Abort("done")
		stop()
		<-ended
	}
}

func receiveGreetingAfter(l *link, h hello) (welcome, error) {
	if err := send(l, h); err != nil {
		return welcome{}, err
	}
	return receiveGreeting[welcome](l)
}

func TestACoordinatorOfTheFirstVersion(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	listener := checked(srcp.ListenStream("127.0.0.1:0", srcp.Config{}))(t)
	defer listener.Close()
	greet := func() *link {
		l := newLink(checked(listener.AcceptConn(ctx))(t))
		t.Cleanup(func() { _ = l.conn.Abort("done") })
		checked(receiveGreeting[hello](l))(t)
		checked(0, send(l, welcome{Version: firstVersion}))(t)
		return l
	}
	address, config, ended := listener.AddrPort().String(), Worker{Sysfs: fstest.MapFS{}, EachItem: true}, make(chan error)

	go func() {
		ended <- Work(ctx, address, config, func(context.Context, Item) ([]byte, error) { return make([]byte, queueBytes), nil })
	}()
	l := greet()
	checked(receive[status](l))(t)
	checked(0, send(l, order{Chunk: &Chunk{To: 3}}))(t)
	s := checked(receive[status](l))(t)
	if o, ok := parseBody(recordBody(s.Record)); !ok || !s.Finished || len(o.parts) != 3 {
		t.Errorf("the chunk's results did not come together: %v", o.Range)
	}
	checked(0, errors.Join(send(l, order{End: true}), <-ended))(t)

	go func() {
		ended <- WorkStreams(ctx, address, config, func(context.Context, Chunk, io.Writer) error { return nil })
	}()
	greet()
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "use one release") {
		t.Errorf("a worker that promises to run each item once got %v", err)
	}
}
