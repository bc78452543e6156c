package udp

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file holds the package's only uses of unsafe: the kernel's structures for
// sendmmsg and recvmmsg, which x/sys does not wrap without allocating.

// mmsghdr is struct mmsghdr.
type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// envelope is the memory that one mmsghdr points to, apart from the payload.
type envelope struct {
	vector  unix.Iovec
	name    [unix.SizeofSockaddrInet6]byte
	_       [0]uint64 // aligns control
	control [192]byte
}

// bind points h at e and at the payload.
func (h *mmsghdr) bind(e *envelope, payload []byte, nameLen, controlLen int) {
	e.vector.Base = unsafe.SliceData(payload)
	e.vector.SetLen(len(payload))
	h.Iov, h.Name, h.Control = &e.vector, &e.name[0], &e.control[0]
	h.Namelen = uint32(nameLen)
	h.SetIovlen(1)
	h.SetControllen(controlLen)
}

// mmsg makes one of the two calls, without blocking. That is what allows a raw
// call, which spares the scheduler's bookkeeping.
func mmsg(trap uintptr, fd int, messages []mmsghdr, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(messages))),
		uintptr(len(messages)), flags|unix.MSG_DONTWAIT, 0, 0)
	return int(n), errno
}

// receiveOne is mmsg for one datagram, at half the cost: recvmmsg would look for a
// second.
func receiveOne(fd int, h *mmsghdr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(h)), unix.MSG_DONTWAIT)
	h.length = uint32(n)
	return 1, errno
}

// sendPlain is mmsg for one datagram that has no control messages.
func sendPlain(fd int, h *mmsghdr) (int, unix.Errno) {
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(h.Iov.Base)), uintptr(h.Iov.Len),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(h.Name)), uintptr(h.Namelen))
	return 1, errno
}

// appendControl adds a zeroed control message to e.control[:used] and returns
// its data and the new length.
func (e *envelope) appendControl(used int, level, kind int32, size int) (data []byte, length int) {
	length = used + unix.CmsgSpace(size)
	clear(e.control[used:length])
	h := (*unix.Cmsghdr)(unsafe.Pointer(&e.control[used]))
	h.Level, h.Type = level, kind
	h.SetLen(unix.CmsgLen(size))
	return e.control[used+unix.CmsgLen(0):][:size], length
}

// setName writes a socket address of the socket's own family, and returns its length.
func (e *envelope) setName(to netip.AddrPort, ipv6 bool, scope uint32) int {
	clear(e.name[:])
	binary.BigEndian.PutUint16(e.name[2:], to.Port())
	if !ipv6 {
		binary.NativeEndian.PutUint16(e.name[:], unix.AF_INET)
		*(*[4]byte)(e.name[4:]) = to.Addr().As4()
		return unix.SizeofSockaddrInet4
	}
	binary.NativeEndian.PutUint16(e.name[:], unix.AF_INET6)
	*(*[16]byte)(e.name[8:]) = to.Addr().As16()
	binary.NativeEndian.PutUint32(e.name[24:], scope)
	return unix.SizeofSockaddrInet6
}

// getName reads the socket address that the kernel wrote.
func (e *envelope) getName() (addr netip.Addr, port uint16, scope uint32) {
	port = binary.BigEndian.Uint16(e.name[2:])
	if binary.NativeEndian.Uint16(e.name[:]) == unix.AF_INET {
		return netip.AddrFrom4([4]byte(e.name[4:])), port, 0
	}
	return netip.AddrFrom16([16]byte(e.name[8:])).Unmap(), port, binary.NativeEndian.Uint32(e.name[24:])
}
