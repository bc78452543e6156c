package inspect

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// answerTimeout is how long either side waits for the other.
	answerTimeout = 5 * time.Second
	// refusalPause keeps a stranger who connects in a loop from using up a processor.
	refusalPause = 500 * time.Microsecond
	// acceptPause follows an error, such as a lack of descriptors.
	acceptPause = 100 * time.Millisecond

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
		pause := acceptPause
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
	if asker, err := peerOf(conn); err != nil || !mayAsk(asker.Uid) {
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

func mayAsk(uid uint32) bool { return uid == 0 || uid == uint32(os.Geteuid()) && !standsForOthers(uid) }

// standsForOthers reports whether uid may be the one that the kernel gives for all users outside our user namespace.
func standsForOthers(uid uint32) bool {
	overflow := "65534"
	if text, err := os.ReadFile("/proc/sys/kernel/overflowuid"); err == nil {
		overflow = strings.TrimSpace(string(text))
	}
	if fmt.Sprint(uid) != overflow {
		return false
	}
	mapping, err := os.ReadFile("/proc/self/uid_map")
	return err != nil || !slices.Equal(strings.Fields(string(mapping)), []string{"0", "0", "4294967295"})
}

func peerOf(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(controlErr, err)
}
