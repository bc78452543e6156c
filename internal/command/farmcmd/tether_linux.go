package farmcmd

import (
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// startTethered starts a group's leader so that the group dies with this process, even by SIGKILL.
// The same goroutine must call release once the command has ended.
//
// Pdeathsig reaches the leader alone. For its children, the command inherits one end of a pipe
// that is never written, and which has the kernel kill the group when our end closes. The pipe
// can name the group only once the leader runs. If this process is killed in between, only the leader dies.
func startTethered(cmd *exec.Cmd) (release func(), err error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// Pdeathsig follows the thread, which another goroutine could otherwise end.
	runtime.LockOSThread()
	release = func() {
		_ = ours.Close()
		runtime.UnlockOSThread()
	}
	cmd.SysProcAttr.Pdeathsig, cmd.ExtraFiles = unix.SIGKILL, []*os.File{theirs}
	if err := cmd.Start(); err != nil {
		release()
		return nil, err
	}
	// Where a sandbox refuses these, Pdeathsig remains.
	_, _ = unix.FcntlInt(theirs.Fd(), unix.F_SETOWN, -cmd.Process.Pid)
	_, _ = unix.FcntlInt(theirs.Fd(), unix.F_SETSIG, int(unix.SIGKILL))
	_, _ = unix.FcntlInt(theirs.Fd(), unix.F_SETFL, unix.O_ASYNC)
	return release, nil
}
