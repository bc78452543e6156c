package srcp_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/srcp/srcp/internal/test/testkit"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(runChild(role, os.Args[1:]))
	}
	for _, name := range []string{"SRCP_PATH", "SRCP_INTERFACE", "SRCP_KEY_FILE", "SRCP_CERT_FILE", "SRCP_CERT_KEY_FILE", "SRCP_CA_FILE", "SRCP_SERVER_NAME", "SRCP_LOG"} {
		_ = os.Unsetenv(name)
	}
	_ = os.Setenv("SRCP_DAEMON", "/nonexistent/srcpd.sock") // not the machine's own
	time.Sleep(time.Millisecond)                            // This makes the runtime open its poller.
	before, err := descriptors()
	status := m.Run()
	if status == 0 && err == nil {
		err = awaitNoLeaks(before)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

// awaitNoLeaks allows for streams that are still draining.
func awaitNoLeaks(before []string) (err error) {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(50 * time.Millisecond) {
		if err = goleak.Find(); err != nil {
			continue
		}
		var open []string
		if open, err = descriptors(); err != nil {
			return err
		}
		if open = slices.DeleteFunc(open, func(d string) bool { return slices.Contains(before, d) }); len(open) == 0 {
			return nil
		}
		err = fmt.Errorf("leaked descriptors: %s", strings.Join(open, ", "))
	}
	return err
}

var descriptors = testkit.Descriptors
