//go:build !unix

package cat

import "os"

// ignoreStdioSignals has nothing to do without SIGPIPE and job control.
func ignoreStdioSignals() {}

func readTerminal(buffer []byte) (int, error) { return os.Stdin.Read(buffer) }

func closeStdout() error { return os.Stdout.Close() }

func bothPipesClosed() bool { return false }
