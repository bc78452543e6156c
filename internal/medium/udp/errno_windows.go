package udp

import "golang.org/x/sys/windows"

// ErrTooLarge is the kernel's answer to a packet above the MTU.
const ErrTooLarge = windows.WSAEMSGSIZE

// passingErrors say that the kernel dropped one packet, and may well send the next.
var passingErrors = []error{windows.WSAENOBUFS, windows.WSAEWOULDBLOCK}
