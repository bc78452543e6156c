// Package cli holds what the project's commands have in common: exit codes, the
// version, stopping on a signal, and comparing files.
package cli

import "runtime/debug"

// The exit codes of every command.
const (
	ExitSuccess = 0
	ExitFailure = 1
	ExitUsage   = 2
)

// Version returns the module version that the go command recorded in the program.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
