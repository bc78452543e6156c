package inspect

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/srcp/srcp/internal/unixsock"
)

const (
	// answerTimeout is how long either side waits for the other.
	answerTimeout = 5 * time.Second
	// refusalPause keeps a stranger who connects in a loop from using up a processor.
	refusalPause = 500 * time.Microsecond

	greeting                  = "srcpstat %d %s\n"
	verdictOK, verdictRefused = "ok", "refused"
)

func socketPrefix(pid int) string { return fmt.Sprintf("@srcp/stat/%d/", pid) }

// Serve answers with report, one asker at a time, until stop. That closes the socket, and does not wait for report.
func Serve(report func(io.Writer) error) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	var l *net.UnixListener
	opened := make(chan error)
	go func() {
		// The caller's thread may be in another network namespace than the process, where nobody would look.
		var err error
		l, err = net.ListenUnix("unix", &net.UnixAddr{Name: socketPrefix(os.Getpid()) + rand.Text()})
		if opened <- err; err == nil {
			accept(ctx, l, report)
		}
	}()
	if err := <-opened; err != nil {
		cancel()
		return nil, err
	}
	return func() {
		cancel()
		_ = l.Close()
	}, nil
}

func accept(ctx context.Context, l *net.UnixListener, report func(io.Writer) error) {
	for ctx.Err() == nil {
		pause := unixsock.AcceptPause
		if conn, err := l.AcceptUnix(); err == nil {
			if answer(ctx, conn, report) {
				continue
			}
			pause = refusalPause
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// answer ignores errors in writing, which the asker sees for itself.
func answer(ctx context.Context, conn *net.UnixConn, report func(io.Writer) error) (allowed bool) {
	defer conn.Close()
	if !unixsock.IsOurUser(conn) {
		// So short a write to a new connection never blocks.
		_, _ = fmt.Fprintf(conn, greeting, Version, verdictRefused)
		return false
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(answerTimeout))
	if _, err := fmt.Fprintf(conn, greeting, Version, verdictOK); err == nil {
		_ = report(conn)
	}
	return true
}
