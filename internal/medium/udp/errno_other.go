//go:build !windows

package udp

import "syscall"

// ErrTooLarge is the kernel's answer to a packet above the MTU.
const ErrTooLarge = syscall.EMSGSIZE

// passingErrors say that the kernel dropped one packet, and may well send the next: its
// queues or memory are full, or a firewall's rule matched, which may be a rate limit.
var passingErrors = []error{syscall.ENOBUFS, syscall.ENOMEM, syscall.EAGAIN, syscall.EPERM}
