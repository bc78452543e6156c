package portswitch

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/route/netinfo"
)

var (
	// ErrGone is from a Resume that can never succeed.
	ErrGone = errors.New("the interface has gone")
	// ErrReserved is from an Open that found a suspended Switch.
	ErrReserved = errors.New("another SRCP process has its queues")
)

// Suspend takes the program off the interface, so that all that arrives goes to the kernel.
// The queues stay bound, and still send. Like Resume it must run in the link's namespace,
// and overlap neither the other nor Close.
func (s *Switch) Suspend() (err error) {
	if s.reservation, err = reserve(s.Link); err != nil {
		return fmt.Errorf("reserving %s: %w", s.Link.Name, err)
	}
	_ = s.program.Detach() // The program is open, and closing its link cannot fail.
	return nil
}

// Resume undoes a Suspend that succeeded. Unless it fails with ErrGone, it may be tried again.
func (s *Switch) Resume() error {
	if s.Detached() {
		s.unreserve()
		return ErrGone
	}
	err := s.attachProgram()
	if err == nil {
		s.unreserve()
	}
	return err
}

// Reserved reports whether a suspended Switch says that it has link's queues. Any process
// can say so. It must run in the link's namespace.
func Reserved(link netinfo.Link) bool {
	reservation, err := reserve(link)
	if err == nil {
		_ = reservation.Close()
	}
	return errors.Is(err, unix.EADDRINUSE)
}

// reserve takes an abstract socket name, which belongs to one network namespace and ends
// with its process. The socket never listens.
func reserve(link netinfo.Link) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint("@srcp/suspended/", link.Index)
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (s *Switch) unreserve() {
	if s.reservation != nil {
		_ = s.reservation.Close()
		s.reservation = nil
	}
}
