//go:build linux

package testlan

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Main is the body of a TestMain whose binary doubles as the programs under test, and returns
// its exit code. Called by one of their names, it runs that program. Otherwise it runs tests,
// with the programs in a temporary dir at the head of $PATH, and with no srcpd or key.
func Main(programs map[string]func(args []string) int, tests func(dir string) int) int {
	if program := programs[filepath.Base(os.Args[0])]; program != nil {
		return program(os.Args[1:])
	}
	dir, err := os.MkdirTemp("", "srcp")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }()
	self, err := os.Executable()
	for name := range programs {
		err = errors.Join(err, os.Symlink(self, filepath.Join(dir, name)))
	}
	err = errors.Join(err,
		os.Setenv("PATH", dir+":"+os.Getenv("PATH")+":/usr/sbin:/sbin"),
		os.Setenv("SRCP_DAEMON", "/nonexistent/srcpd.sock"),
		os.Setenv("GORACE", "atexit_sleep_ms=0"),
		os.Unsetenv("SRCP_INTERFACE"),
		os.Unsetenv("SRCP_KEY_FILE"), os.Unsetenv("SRCP_CERT_FILE"), os.Unsetenv("SRCP_CERT_KEY_FILE"), os.Unsetenv("SRCP_CA_FILE"))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return tests(dir)
}
