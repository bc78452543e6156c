package srcpd

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
)

// maxCPUs is how many a unix.CPUSet holds.
const maxCPUs = 1024

// checkInterfaceName refuses what the kernel's dev_valid_name does. The daemon
// would wait for such an interface for ever.
func checkInterfaceName(name string) error {
	switch {
	case name == "":
		return errors.New("an interface's name cannot be empty")
	case len(name) >= unix.IFNAMSIZ:
		return fmt.Errorf("an interface's name has at most %d bytes", unix.IFNAMSIZ-1)
	case name == "." || name == ".." || strings.ContainsAny(name, "/: \t\n\v\f\r"):
		return errors.New(`no interface can have that name ("ip address" lists them)`)
	}
	return nil
}

func parseSocket(path string) (string, error) {
	// An abstract socket, which Go spells with @, has no permissions.
	if path == "" || path[0] == '@' {
		return "", errors.New("want the path of a file")
	}
	return path, nil
}

// parseGroup prefers a name to a number, as chown does.
func parseGroup(text string) (int, error) {
	if group, err := user.LookupGroup(text); err == nil {
		text = group.Gid
	}
	gid, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, errors.New("no such group: create it with groupadd, or give a number")
	}
	return int(gid), nil
}

func parseMode(text string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(text, 8, 32)
	if err != nil || fs.FileMode(mode) > fs.ModePerm {
		return 0, errors.New("want octal permissions up to 0777, such as 0660")
	}
	return fs.FileMode(mode), nil
}

func parseCPUs(list string) (cpus []int, err error) {
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, badFirst := strconv.Atoi(from)
		last, badLast := strconv.Atoi(to)
		if badFirst != nil || badLast != nil || first > last || last >= maxCPUs {
			return nil, fmt.Errorf("want CPUs from 0 to %d, in a list such as 2,4-7", maxCPUs-1)
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = appendNew(cpus, cpu)
		}
	}
	return cpus, nil
}

func parseAttach(text string) (portswitch.Attach, error) {
	switch text {
	case "auto":
		return portswitch.AttachAuto, nil
	case "driver":
		return portswitch.AttachDriver, nil
	case "generic":
		return portswitch.AttachGeneric, nil
	}
	return 0, errors.New("want auto, driver or generic")
}

func parseLimit(text string) (int, error) {
	limit, err := strconv.ParseInt(text, 10, 32)
	if err != nil || limit < 1 {
		return 0, errors.New("want a number of clients, at least 1")
	}
	return int(limit), nil
}

func parseHostPort(address string) (string, error) {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", errors.New("want HOST:PORT, such as localhost:9477, or :9477 for every address")
	}
	return address, nil
}

func parseLogLevel(text string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(text)) != nil {
		return 0, errors.New("want debug, info, warn or error")
	}
	return level, nil
}

func parseLogFormat(text string) (json bool, err error) {
	if text != "text" && text != "json" {
		return false, errors.New("want text or json")
	}
	return text == "json", nil
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func durationUpTo(most time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 || d > most {
			return 0, fmt.Errorf("give a time from 0 to %v, such as 50us", most)
		}
		return d, nil
	}
}
