package run

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/srcp/srcp/internal/command/security"
	"github.com/srcp/srcp/internal/parallel/launcher"
	"github.com/srcp/srcp/srcp"
)

// securityEnvironment checks the job's keys or certificates. It returns the variables
// by which ranks find them, in any working directory, and empties those that a flag overrides.
func securityEnvironment(network *srcp.Config) (env []string, err error) {
	used, flags := network.WithSecurityDefaults(), security.Settings(network)
	for i, s := range security.Settings(&used) {
		value, source := *s.Value, s.Variable
		if *flags[i].Value != "" {
			source = "--" + s.Flag
		}
		if value != "" && s.IsFile {
			if value, err = filepath.Abs(value); err == nil {
				err = checkRereadable(value)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", source, err)
			}
		}
		if value != os.Getenv(s.Variable) {
			env = append(env, s.Variable+"="+value)
		}
	}
	_, err = security.Check(network)
	return env, err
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
func jobEnvironment(o *options, server netip.AddrPort, name string) []string {
	env := append(os.Environ(),
		launcher.SizeVariable+"="+strconv.Itoa(o.size),
		launcher.ServerVariable+"="+server.String(),
		launcher.JobVariable+"="+name,
		launcher.ServedVariable+"=1",
	)
	if o.layout != nil {
		env = append(env, launcher.TopologyVariable+"="+o.layout.String())
	}
	return env
}
