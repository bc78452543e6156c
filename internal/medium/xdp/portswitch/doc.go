// Package portswitch shares an interface's AF_XDP sockets among UDP ports. An
// interface takes one XDP program and each queue one socket, so the endpoints of
// a process share a Switch, and so do the clients of srcpd.
package portswitch
