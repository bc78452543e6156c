// Package inspect carries a report from a running program to srcpstat.
//
// The program listens on an abstract Unix socket, "srcp/stat/PID/RANDOM", which needs no file and
// whose name nobody can take first. It reads nothing. To each connection it writes one line, and closes:
// "srcpstat 1 refused", or "srcpstat 1 ok" followed by the report. Each side learns from the kernel who
// the other is.
package inspect

import "errors"

// Version is that of the exchange and of the report. New fields in the report do not change it.
const Version = 1

// Errors of Find and Ask.
var (
	ErrNoProcess = errors.New("there is no such process")
	ErrNoSocket  = errors.New("it has no SRCP endpoint, listener or stream open, or its SRCP is too old to answer, or it may not use Unix sockets")
	ErrRefused   = errors.New("only the program's own user and root may ask: run srcpstat as one of them")
)

// Process is what the kernel says of one.
type Process struct {
	PID int
	// UID is the effective one.
	UID int
	// Name is the program's own choice, and may not be printable.
	Name string

	// innerPID is its PID in its own namespace.
	innerPID int
}
