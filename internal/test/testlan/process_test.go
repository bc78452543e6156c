//go:build linux

package testlan_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/test/testlan"
)

func sleeper() *exec.Cmd { return exec.Command("sleep", "60") }

func TestFailedCommandsFailTheTest(t *testing.T) {
	needNamespaces(t)
	for want, use := range map[string]func(*testlan.Host){
		"exit status 3\n42": func(h *testlan.Host) { h.Run("sh", "-c", "echo $((6*7)) >&2; exit 3") },
		"no such file":      func(h *testlan.Host) { h.Start(exec.Command("/no/such/program")) },
	} {
		outcome := record(func(tb testlan.TB) {
			a, _ := testlan.Pair(tb)
			use(a)
		})
		if !strings.HasPrefix(outcome, "fail: ") || !strings.Contains(outcome, want) {
			t.Errorf("ended with %q, want a failure with %q", outcome, want)
		}
	}
}

func TestStartedProcessIsInsideAndIsReaped(t *testing.T) {
	needNamespaces(t)
	cmd := sleeper()
	var host, process string
	if outcome := record(func(tb testlan.TB) {
		a, _ := testlan.Pair(tb)
		a.Start(cmd)
		a.Do(func() { host = namespaceOf(t, "thread-self") })
		process = namespaceOf(t, strconv.Itoa(cmd.Process.Pid))
	}); outcome != "" {
		t.Fatal(outcome)
	}
	if process != host {
		t.Errorf("the process was in %s, want %s", process, host)
	}
	if err := unix.Kill(cmd.Process.Pid, 0); !errors.Is(err, unix.ESRCH) {
		t.Errorf("the process outlived cleanup: %v", err)
	}
}

func TestCallerMayWait(t *testing.T) {
	a, _ := testlan.Pair(t)
	var out strings.Builder
	finished := exec.Command("echo", "done")
	finished.Stdout = &out
	a.Start(finished)
	if err := finished.Wait(); err != nil || out.String() != "done\n" {
		t.Errorf("Wait returned %v with output %q", err, &out)
	}
}

func TestCleanupEndsACallersWait(t *testing.T) {
	needNamespaces(t)
	ended := make(chan error, 1)
	if outcome := record(func(tb testlan.TB) {
		a, _ := testlan.Pair(tb)
		cmd := sleeper()
		a.Start(cmd)
		go func() { ended <- cmd.Wait() }()
	}); outcome != "" {
		t.Fatal(outcome)
	}
	if <-ended == nil {
		t.Error("the process was not killed")
	}
}

func TestStartedProcessDiesWithTheTestBinary(t *testing.T) {
	const role = "TESTLAN_DOOMED"
	a, _ := testlan.Pair(t)
	if os.Getenv(role) != "" {
		cmd := sleeper()
		cmd.Stdout = os.Stdout
		a.Start(cmd)
		fmt.Println("started")
		must(t, cmd.Wait())
		return
	}

	// The pipe reaches its end only once the doomed binary and its child are both gone.
	output, input, err := os.Pipe()
	must(t, err)
	defer output.Close()
	must(t, output.SetDeadline(time.Now().Add(20*time.Second)))
	doomed := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	doomed.Env, doomed.Stdout = append(os.Environ(), role+"=1"), input
	a.Start(doomed)
	input.Close()
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "started\n" {
		t.Fatalf("read %q, %v", line, err)
	}
	must(t, doomed.Process.Kill())
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("the child lives on: %v", err)
	}
}
