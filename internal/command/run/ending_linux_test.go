package run

import (
	"strings"
	"syscall"
	"testing"
)

func TestFailureStopsEveryRankAndChild(t *testing.T) {
	t.Parallel()
	p := script(t, 3, `
		case $SRCP_RANK in
		0) trap 'echo asked to stop; exit 9' TERM;;
		2) trap '' TERM;;
		esac
		sleep 1000 & echo pid $!; echo pid $$
		allreduce >/dev/null
		[ $SRCP_RANK = 1 ] && exit 7
		wait`).exits(7)
	contains(t, &p.stderr, "srcprun: rank 1 exited with status 7\n")
	contains(t, &p.stdout, "asked to stop")
	awaitState(t, p.pids(6), dead)
}

func TestKilledRank(t *testing.T) {
	t.Parallel()
	p := script(t, 2, `[ $SRCP_RANK = 1 ] && kill -KILL $$; exec sleep 1000`).exits(137)
	equal(t, p.stderr.String(), "srcprun: rank 1 was killed by signal 9 (killed)\n")
}

func TestFirstFailureCounts(t *testing.T) {
	p := script(t, 3, `[ $SRCP_RANK = 2 ] && exit 5; exec allreduce`).exits(5)
	contains(t, &p.stderr, "srcprun: rank 2 exited with status 5\n")
	equal(t, strings.Count(p.stderr.String(), "srcprun:"), 1)
}

func TestTheRankThatAbortsIsBlamed(t *testing.T) {
	t.Parallel()
	contains(t, &srcprun(t, "-n", "3", "abort").exits(3).stderr, "srcprun: rank 2 aborted the job; rank 2 exited with status 3\n")
	// Rank 1 ends only once srcprun has collected rank 0.
	const last = `[ $SRCP_RANK = 0 ] && echo $$ >pid && exec abort
		abort; while kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done; `
	contains(t, &script(t, 2, last+"exit 4").exits(4).stderr, "srcprun: rank 1 aborted the job; rank 1 exited with status 4\n")
	contains(t, &script(t, 2, last+"exit 0").exits(1).stderr, "srcprun: rank 1 aborted the job; rank 0 exited with status 1\n")
}

func TestARankThatAbortsAndStaysIsStopped(t *testing.T) {
	t.Parallel()
	p := script(t, 2, `[ $SRCP_RANK = 0 ] && exec abort; abort; exec sleep 1000`).exits(1)
	contains(t, &p.stderr, "srcprun: rank 1 aborted the job; rank 0 exited with status 1\n")
}

func TestAnEarlierProgramsAbortIsForgotten(t *testing.T) {
	p := script(t, 2, `abort 2>/dev/null; allreduce; [ $SRCP_RANK = 1 ] || exit 5`).exits(5)
	equal(t, p.stderr.String(), "srcprun: rank 0 exited with status 5\n")
}

func TestNobodyWaitsForARankThatHasLeft(t *testing.T) {
	p := script(t, 2, `[ $SRCP_RANK = 1 ] || exec allreduce`).exits(1)
	contains(t, &p.stderr, "rank 1 exited without joining the job")
}

func TestProgramThatCannotStart(t *testing.T) {
	for program, want := range map[string]string{
		"absent":      "not found",
		"./absent":    "no such file",
		"text":        "write ./text",
		"./text":      "start a script with #!",
		"./forbidden": "permission denied",
		"./script":    "check its interpreter",
	} {
		p := srcprun(t, "-n", "4", program)
		p.file("text", "words\n", 0o755).file("forbidden", "", 0o644).file("script", "#!/nonexistent\n", 0o755).exits(1)
		contains(t, &p.stderr, "cannot start "+program)
		contains(t, &p.stderr, want)
		equal(t, strings.Count(p.stderr.String(), "\n"), 1)
	}
}

func TestSignalsReachEachRankOnce(t *testing.T) {
	p := command(t, "env", "--default-signal=HUP", "srcprun", "-n", "2", "showsignals")
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.start().pids(2)
	signals := []syscall.Signal{syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTERM}
	for _, s := range signals {
		must(t, syscall.Kill(-p.Process.Pid, s)) // A terminal signals the whole group.
		p.awaitOutput(s.String(), 2)
	}
	p.exits(0)
	for _, s := range signals {
		equal(t, strings.Count(p.stdout.String(), s.String()), 2)
	}
}

func TestNohupHolds(t *testing.T) {
	p := command(t, "nohup", "srcprun", "-n", "2", "sh", "-c", "kill -HUP $PPID $$; echo alive").exits(0)
	equal(t, p.stdout.String(), "alive\nalive\n")
}

func TestSuspendAndResume(t *testing.T) {
	p := srcprun(t, "-n", "2", "showsignals").start()
	all := append(p.pids(2), p.Process.Pid)
	must(t, p.Process.Signal(syscall.SIGTSTP))
	awaitState(t, all, stopped)
	must(t, p.Process.Signal(syscall.SIGCONT))
	awaitState(t, all, alive)
	must(t, p.Process.Signal(syscall.SIGTERM))
	p.exits(0)
}

func TestRanksDieWithSrcprun(t *testing.T) {
	p := script(t, 3, "echo pid $$; exec sleep 1000").start()
	ranks := p.pids(3)
	must(t, p.Process.Kill())
	p.exits(-1)
	awaitState(t, ranks, dead)
}
