// Package xdp is the medium of AF_XDP in this process. An interface takes one XDP program,
// so all the drivers of a process share one attachment to it.
package xdp
