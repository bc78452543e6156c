package srcpd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/test/testlan"
)

const (
	unitFile = "../../../hack/srcpd.service"
	// serviceUser stands in for the unit's. Locked memory is counted by user, so
	// no other test has this one.
	serviceUser = 61001
)

func unitSetting(t *testing.T, name string) string {
	t.Helper()
	found := regexp.MustCompile("(?m)^"+name+"=(.*)$").FindAllStringSubmatch(readFile(t, unitFile), -1)
	if len(found) != 1 {
		t.Fatalf("the unit sets %s %d times", name, len(found))
	}
	return found[0][1]
}

func TestRunsWithOnlyWhatTheUnitGrants(t *testing.T) {
	a, b := newPair(t, testlan.Queues(4))
	user, granted := unitSetting(t, "User"), unitSetting(t, "AmbientCapabilities")
	matches(t, readFile(t, "../../../hack/srcpd.sysusers"), "^u "+user+" - ")
	if bound := unitSetting(t, "CapabilityBoundingSet"); bound != granted {
		t.Errorf("the unit grants %q but allows %q", granted, bound)
	}

	// Like systemd, settle for the hard limit. It is the sterner test.
	memory, err := humanize.ParseBytes(unitSetting(t, "LimitMEMLOCK") + "iB")
	must(t, err)
	var ours unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &ours))
	service := a.as(serviceUser).limited("memlock", min(memory, ours.Max))

	numbers := map[string]uintptr{"CAP_NET_RAW": unix.CAP_NET_RAW, "CAP_NET_ADMIN": unix.CAP_NET_ADMIN, "CAP_BPF": unix.CAP_BPF}
	var mask capabilities
	for name := range strings.FieldsSeq(granted) {
		number, expected := numbers[name]
		if !expected {
			t.Fatalf("the unit grants %s", name)
		}
		service.attr.AmbientCaps, mask = append(service.attr.AmbientCaps, number), mask|1<<number
	}
	must(t, os.Chown(filepath.Dir(a.socket), serviceUser, serviceUser))

	service.srcpd(cli.ExitSuccess, "check", "--iface", "eth0")
	d := service.serve()
	matches(t, readFile(t, "/proc/"+d.pid()+"/status"), fmt.Sprintf(`^CapPrm:\s+%016x$`, mask), fmt.Sprintf(`^Uid:(\s+%d){4}$`, serviceUser))
	member := a.as(nobody, serviceUser)
	member.stream(b)
	if totals := member.status().Totals; totals.BytesSent < payloadSize/2 || totals.PacketsReceived == 0 {
		t.Errorf("the daemon carried only %+v", totals)
	}
	member.srcpd(cli.ExitSuccess, "check").printed("^ok +eth0 program +the running srcpd's")
	d.signal(unix.SIGTERM).exits(cli.ExitSuccess)
	a.expectNoTrace()
}

func TestUnitVerifies(t *testing.T) {
	t.Parallel()
	// It insists that the program exists.
	unit := filepath.Join(t.TempDir(), "srcpd.service")
	must(t, os.WriteFile(unit, []byte(strings.Replace(readFile(t, unitFile), "ExecStart=/usr/bin", "ExecStart="+programs, 1)), 0o644))
	// An unknown setting is only a warning, so any output fails.
	if output, err := exec.Command("systemd-analyze", "verify", unit).CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("systemd-analyze verify (from the package systemd): %v\n%s", err, output)
	}
}
