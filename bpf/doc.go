// Package bpf loads and attaches the XDP program that steers SRCP packets to
// AF_XDP sockets. It needs Linux 5.18, CAP_BPF and CAP_NET_ADMIN. On other
// systems it is empty.
//
// The program redirects a frame to the socket of its receive queue only if:
//
//   - it is untagged Ethernet, and no longer than the limit given to [Load];
//   - it holds UDP, in IPv4 that has no options and is not a fragment, or in IPv6
//     without extension headers;
//   - the IP and UDP lengths agree, and fit in the frame;
//   - the UDP payload is exactly one SRCP packet, with the via-kernel bit clear;
//   - its destination address and port were given to [Program.Steer]; and
//   - the queue has a socket.
//
// Every other frame goes on to the kernel untouched. The program checks no
// checksum.
//
// The compiled program is committed, so building needs no C compiler. After
// changing steer.c, run go generate, with clang, llvm-strip and the headers of
// libbpf and Linux installed.
package bpf
