package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testkit"
)

// demoLimit allows a busy machine to build the programs.
const demoLimit = 5 * time.Minute

// warmGo stands in for the go command, because a build with empty caches takes a minute. The
// dry run opens the caches that the demo chose, and fetches the modules into them. The real
// build then uses the test's own.
const warmGo = `#!/bin/sh
case " $* " in *" build "*)
	GOFLAGS=-n "$REAL_GO" "$@" 2>"$DRY_RUN_LOG" || { tail "$DRY_RUN_LOG" >&2; exit 1; }
	export GOCACHE="$WARM_GOCACHE" GOMODCACHE="$WARM_GOMODCACHE"
esac
exec "$REAL_GO" "$@"
`

func goSetting(t *testing.T, name string) string {
	t.Helper()
	value, err := exec.Command("go", "env", name).Output()
	testkit.Must(t, err)
	return strings.TrimSpace(string(value))
}

func TestDemoNeedsNoHomeAndLeavesNothing(t *testing.T) {
	modules, bin := goSetting(t, "GOMODCACHE"), t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(bin, "go"), []byte(warmGo), 0o700))
	file, temporary := filepath.Join(t.TempDir(), "a file"), t.TempDir()
	testkit.Must(t, os.WriteFile(file, testkit.Noise(0, 1_000_000), 0o600))

	demo := exec.CommandContext(testkit.Within(t, demoLimit), "../demo", file)
	demo.Cancel = func() error { return demo.Process.Signal(syscall.SIGTERM) } // so that it cleans up
	demo.Env = []string{
		"HOME=" + filepath.Join(file, "home"), // Not even root can make a folder inside a file.
		"PATH=" + bin + ":" + os.Getenv("PATH"),
		"TMPDIR=" + temporary,
		"GOPROXY=file://" + modules + "/cache/download", // not the network
		"SRCP_DAEMON=/nonexistent/srcpd.sock",
		"REAL_GO=" + filepath.Join(goSetting(t, "GOROOT"), "bin", "go"),
		"DRY_RUN_LOG=" + filepath.Join(bin, "log"),
		"WARM_GOCACHE=" + goSetting(t, "GOCACHE"),
		"WARM_GOMODCACHE=" + modules,
	}
	output, err := demo.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, part := range []string{"Sending 1.0 MB", "Gbit/s", "Every copy is identical"} {
		testkit.Contains(t, string(output), part)
	}
	left, err := os.ReadDir(temporary)
	testkit.Must(t, err)
	if len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
