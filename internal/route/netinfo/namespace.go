//go:build linux

// Package netinfo asks the kernel about the links, routes, neighbours and IPsec
// policies of one network namespace: what a sender that bypasses the IP stack
// has to find out for itself.
//
// Nothing is cached, and only [Namespace.IPsec] needs privileges. IPv4-mapped
// addresses count as IPv4 throughout.
package netinfo

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

var errClosed = fmt.Errorf("network namespace: %w", os.ErrClosed)

// An ID tells network namespaces apart. The kernel may reuse it once its
// namespace is gone, which an open [Namespace] prevents.
type ID struct{ device, inode uint64 }

// Inode is the number that ls -l /proc/self/ns/net shows.
func (id ID) Inode() uint64 { return id.inode }

// CurrentID identifies the calling thread's network namespace, in one system call.
func CurrentID() (ID, error) {
	var stat unix.Stat_t
	if err := unix.Stat(threadNamespace, &stat); err != nil {
		return ID{}, fmt.Errorf("identify the network namespace (is /proc mounted?): %w", err)
	}
	return ID{device: uint64(stat.Dev), inode: stat.Ino}, nil //nolint:unconvert // Dev has 32 bits on MIPS
}

// A Namespace answers for one network namespace, whichever thread asks. It is
// safe for concurrent use. After Close, its methods fail with [os.ErrClosed].
type Namespace struct {
	id       ID
	watchers sync.WaitGroup

	mu sync.Mutex // guards the rest, and is held during each request
	// failure is set once closed, and from the start if Unavailable.
	failure error
	file    netns.NsHandle
	handle  *netlink.Handle
	raw     *nl.SocketHandle // for requests that handle lacks
	watched []*os.File
}

// Open returns the calling thread's network namespace.
func Open() (*Namespace, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	id, err := CurrentID()
	if err != nil {
		return nil, err
	}
	file, err := netns.GetFromPath(threadNamespace)
	if err != nil {
		return nil, fmt.Errorf("open the network namespace: %w", err)
	}
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("open a netlink socket (does a sandbox such as RestrictAddressFamilies forbid AF_NETLINK?): %w", err)
	}
	socket, err := nl.GetNetlinkSocketAt(netns.None(), netns.None(), unix.NETLINK_ROUTE)
	if err != nil {
		handle.Close()
		file.Close()
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	return &Namespace{id: id, file: file, handle: handle, raw: &nl.SocketHandle{Socket: socket}}, nil
}

// Unavailable stands in for a Namespace that could not be opened. Its ID is zero,
// and all its questions fail with cause.
func Unavailable(cause error) *Namespace { return &Namespace{failure: cause} }

// Err returns why no question can be answered, or nil.
func (n *Namespace) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failure
}

// ID returns the namespace's identity.
func (n *Namespace) ID() ID { return n.id }

// Close releases the namespace, ends every Watch and waits for their callbacks
// to return, so a callback must not call it. Closing again does nothing.
func (n *Namespace) Close() error {
	defer n.watchers.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.failure != nil {
		return nil
	}
	n.failure = errClosed
	n.handle.Close()
	n.raw.Close()
	err := n.file.Close()
	for _, socket := range n.watched {
		err = errors.Join(err, socket.Close())
	}
	return err
}

// Do runs f on the calling goroutine, with its thread in the namespace, and
// returns f's error. Goroutines that f starts are not in the namespace. A thread
// that is there already needs no privilege; any other needs CAP_SYS_ADMIN.
func (n *Namespace) Do(f func() error) (err error) {
	runtime.LockOSThread()
	home, err := locked(n, n.enterLocked)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		if leaveErr := leave(home); leaveErr != nil {
			err = errors.Join(err, leaveErr)
		}
	}()
	return f()
}

// enterLocked moves the thread into the namespace and returns the one it left,
// which is not open if there was no need to move.
func (n *Namespace) enterLocked() (home netns.NsHandle, err error) {
	if current, err := CurrentID(); err != nil || current == n.id {
		return netns.None(), err
	}
	if home, err = netns.GetFromPath(threadNamespace); err != nil {
		return netns.None(), fmt.Errorf("open the current network namespace: %w", err)
	}
	if err := netns.Set(n.file); err != nil {
		home.Close()
		return netns.None(), fmt.Errorf("enter another network namespace (needs CAP_SYS_ADMIN): %w", err)
	}
	return home, nil
}

// leave moves the thread home and unlocks it. If it cannot be moved it stays
// locked, so that it ends with its goroutine and serves no other.
func leave(home netns.NsHandle) error {
	if home.IsOpen() {
		defer home.Close()
		if err := netns.Set(home); err != nil {
			return fmt.Errorf("return to the thread's network namespace: %w", err)
		}
	}
	runtime.UnlockOSThread()
	return nil
}

// locked runs f under the namespace's lock, unless it is closed. The check
// matters: a closed netlink.Handle answers for the calling thread's namespace.
func locked[T any](n *Namespace, f func() (T, error)) (T, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.failure != nil {
		var zero T
		return zero, n.failure
	}
	return f()
}

// dumpAttempts bounds the retries of a dump on a host that never stops changing.
const dumpAttempts = 10

// consistent repeats a dump until no change interrupts it.
func consistent[T any](dump func() ([]T, error)) (list []T, err error) {
	for range dumpAttempts {
		if list, err = dump(); !errors.Is(err, nl.ErrDumpInterrupted) {
			break
		}
	}
	return list, err
}
