// Package portswitch shares an interface's AF_XDP sockets among UDP ports. An
// interface takes one XDP program and each queue one socket, so the endpoints of
// a process share a Switch, and so do the clients of srcpd.
package portswitch

// Attach is the user's choice of where the XDP program runs.
type Attach uint8

// The choices. Package srcp documents them.
const (
	AttachAuto Attach = iota
	AttachDriver
	AttachGeneric
)
