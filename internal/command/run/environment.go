package run

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/srcp/srcp/internal/parallel/launcher"
	"github.com/srcp/srcp/srcp"
)

const keyFileVariable = "SRCP_KEY_FILE"

// readKey returns the job's key, if it has one, and a path to it that
// holds in any working directory.
func readKey(flag string) (key srcp.Key, path string, err error) {
	name := cmp.Or(flag, os.Getenv(keyFileVariable))
	if name == "" {
		return nil, "", nil
	}
	if path, err = filepath.Abs(name); err == nil {
		err = checkRereadable(path)
	}
	if err == nil {
		key, err = srcp.ReadKeyFile(path)
	}
	if err != nil && flag == "" {
		err = fmt.Errorf("%s: %w", keyFileVariable, err)
	} else if err != nil {
		err = fmt.Errorf("--key-file: %w", err)
	}
	return key, path, err
}

// checkRereadable refuses a path at which the ranks would not find what srcprun does.
func checkRereadable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	isDescriptor := slices.ContainsFunc([]string{"/dev/stdin", "/dev/fd/", "/proc/self/"}, func(prefix string) bool {
		return strings.HasPrefix(path, prefix)
	})
	if isDescriptor || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, and every rank must read it: save it in one", path)
	}
	return nil
}

// jobEnvironment is what all ranks share. Of a repeated name, os/exec keeps the last value.
func jobEnvironment(o *options, server netip.AddrPort, name, keyPath string) []string {
	env := append(os.Environ(),
		launcher.SizeVariable+"="+strconv.Itoa(o.size),
		launcher.ServerVariable+"="+server.String(),
		launcher.JobVariable+"="+name,
		launcher.ServedVariable+"=1",
	)
	if o.layout != nil {
		env = append(env, launcher.TopologyVariable+"="+o.layout.String())
	}
	if keyPath != "" {
		env = append(env, keyFileVariable+"="+keyPath)
	}
	return env
}
