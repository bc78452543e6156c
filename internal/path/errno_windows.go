package path

import "golang.org/x/sys/windows"

// errTooLarge is the kernel's answer to a packet above the MTU.
const errTooLarge = windows.WSAEMSGSIZE

// passingErrors say that the kernel dropped one packet, and may well send the next.
var passingErrors = []error{windows.WSAENOBUFS, windows.WSAEWOULDBLOCK}
