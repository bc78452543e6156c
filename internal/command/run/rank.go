package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/term"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/parallel/launcher"
)

// A rank is a process, and the process group that holds its children.
type rank struct {
	number int
	cmd    *exec.Cmd
	// status is nil if it was lost.
	status           *syscall.WaitStatus
	ended, groupGone bool
}

func startRank(number int, command, env []string, out *output) (*rank, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(slices.Clip(env), launcher.RankVariable+"="+strconv.Itoa(number))
	if number == 0 {
		cmd.Stdin = os.Stdin
	}
	interactive := number == 0 && isTerminal(os.Stdin)
	cmd.SysProcAttr = processAttributes()
	stdout, err := out.open(out.stdout, number, interactive)
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := out.open(out.stderr, number, interactive)
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	return &rank{number: number, cmd: cmd}, cmd.Start()
}

func isTerminal(file *os.File) (is bool) {
	// Fd might change the file's blocking mode, which other processes share.
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) }) // A closed file is none.
	}
	return is
}

// failure returns nil if the rank, which has ended, succeeded.
func (r *rank) failure() *failure {
	status := r.status
	if status == nil {
		return &failure{cli.ExitFailure, fmt.Sprintf("rank %d ended, and its status was lost", r.number)}
	}
	if status.Signaled() {
		s := status.Signal()
		return &failure{signalBase + int(s), fmt.Sprintf("rank %d was killed by signal %d (%v)", r.number, s, s)}
	}
	if code := status.ExitStatus(); code != 0 {
		return &failure{code, fmt.Sprintf("rank %d exited with status %d", r.number, code)}
	}
	return nil
}

func explainStart(program string, err error) string {
	if cause := errors.Unwrap(err); cause != nil {
		err = cause // The wrappers only repeat the program's name.
	}
	_, statErr := os.Stat(program)
	remedy := ""
	switch exists := statErr == nil; {
	case exists && (errors.Is(err, exec.ErrNotFound) || errors.Is(err, exec.ErrDot)):
		remedy = "; for the one in this directory, write ./" + program
	case exists && errors.Is(err, fs.ErrNotExist):
		remedy = "; the file exists, so check its interpreter"
	case errors.Is(err, syscall.ENOEXEC):
		remedy = "; build it for this machine, or start a script with #!"
	case errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.EAGAIN):
		remedy = "; run fewer ranks, or raise the limit with ulimit"
	}
	return fmt.Sprintf("cannot start %s: %v%s", program, err, remedy)
}
