// Package xsk sends and receives Ethernet frames through Linux AF_XDP sockets,
// past the kernel's network stack. On other systems it is empty.
//
// # AF_XDP in brief
//
// A socket is bound to one queue of one interface. It shares with the kernel a
// block of memory, the UMEM, cut into frames of equal size, and four rings that
// pass those frames back and forth:
//
//	ring        written by  meaning
//	fill        us          receive into this frame
//	RX          the kernel  this frame has been received
//	TX          us          send this frame
//	completion  the kernel  this frame is free again
//
// Receiving needs no system call. Sending needs one, the kick, for each batch.
// In zero-copy mode, which only some drivers offer, the NIC reads and writes the
// UMEM itself; in copy mode the kernel copies each frame.
//
// A socket receives only what an XDP program on the interface redirects to it,
// through an XSKMAP that holds [Socket.FD]. In zero-copy mode it cannot send
// either until a program is attached in driver mode. Attaching is the caller's
// job. A frame can only go to a socket on the queue where it arrived, so open one
// for each of [Queues], and count them after attaching, because some drivers add
// queues then.
//
// Frames are sent as they are: the caller writes every header and checksum and
// keeps within the MTU. Neither direction passes the firewall or traffic control.
//
// # Waiting
//
// Only [Open] blocks. To wait for frames, spin on [Socket.Receive] or poll
// [Socket.FD] for input. Poll reports nothing when the interface goes down or is
// removed; watch netlink for that, or see the errors of [Socket.Flush].
//
// # Privileges
//
// Opening a socket needs CAP_NET_RAW. The UMEM, 5 MiB by default, counts against
// RLIMIT_MEMLOCK, summed over the user's processes, unless the caller has
// CAP_IPC_LOCK.
package xsk
