package inspect

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/unixsock"
)

// maxReport has room for some 300,000 sessions.
const maxReport = 256 << 20

var errNoAnswer = fmt.Errorf("no answer in %v: the program may be stopped, or overloaded", answerTimeout)

// Ask returns the report of p, and never that of a process which only poses as p.
func Ask(p Process) ([]byte, error) {
	names, err := socketsBeside(p.PID)
	if err != nil {
		return nil, err
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return !p.mayOwn(name) }); len(names) == 0 {
		return nil, ErrNoSocket
	}
	var conn *net.UnixConn
	if nsErr := inNamespaceOf(p.PID, func() { conn, err = connect(p, names) }); nsErr != nil || err != nil {
		return nil, cmp.Or(nsErr, err)
	}
	defer conn.Close()
	report, err := read(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errNoAnswer
	}
	return report, err
}

// inNamespaceOf calls f in a process's network namespace.
func inNamespaceOf(pid int, f func()) error {
	theirs, err := namespaceOf(pid)
	if ours, _ := namespaceOf(os.Getpid()); err == nil && theirs == ours {
		f()
		return nil
	}
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err == nil {
		defer home.Close()
		err = enter(fmt.Sprintf("/proc/%d/ns/net", pid))
	}
	if err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("it is in another network namespace: run srcpstat there, or as root: %w", err)
	}
	f()
	// A thread that cannot come back must not run other goroutines.
	if err = unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err == nil {
		runtime.UnlockOSThread()
	}
	return err
}

func enter(path string) error {
	namespace, err := os.Open(path)
	if err != nil {
		return err
	}
	defer namespace.Close()
	return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
}

// connect tries every name before it tries any again, so that impostors with full backlogs hide nothing.
func connect(p Process, names []string) (*net.UnixConn, error) {
	for giveUpAt := time.Now().Add(answerTimeout); time.Now().Before(giveUpAt); time.Sleep(time.Millisecond) {
		var busy []string
		for _, name := range names {
			conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
			if errors.Is(err, unix.EAGAIN) {
				busy = append(busy, name)
			}
			if err != nil {
				continue
			}
			// The kernel names whoever began to listen. That id may have been reused since, so the user
			// must match too, unless the program has given up being root.
			if peer, err := unixsock.Peer(conn); err == nil && int(peer.Pid) == p.PID && (peer.Uid == 0 || int(peer.Uid) == p.UID) {
				return conn, nil
			}
			_ = conn.Close()
		}
		if names = busy; len(names) == 0 {
			return nil, ErrNoSocket
		}
	}
	return nil, errNoAnswer
}

func read(conn *net.UnixConn) ([]byte, error) {
	if err := conn.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
		return nil, err
	}
	r := bufio.NewReader(conn)
	line, err := r.ReadSlice('\n')
	var version int
	var verdict string
	_, syntaxErr := fmt.Sscanf(string(line), greeting, &version, &verdict)
	switch err = cmp.Or(err, syntaxErr); {
	case len(line) == 0 && (errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET)):
		// It closed its socket, or exited, while we waited for our turn.
		return nil, ErrNoSocket
	case err != nil:
		return nil, fmt.Errorf("reading its answer: %w", err)
	case version != Version:
		return nil, fmt.Errorf("it answers in format %d, and this srcpstat reads format %d: use the one from the program's release", version, Version)
	case verdict != verdictOK:
		return nil, ErrRefused
	}
	report, err := io.ReadAll(io.LimitReader(r, maxReport+1))
	if len(report) > maxReport {
		return nil, fmt.Errorf("its answer is over %d MiB: use package srcp/metrics for so many sessions", maxReport>>20)
	}
	return report, err
}
