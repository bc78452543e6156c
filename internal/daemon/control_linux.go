package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// controlSocket is the socket for clients, and the files beside it. The lock file is apart from
// the setup file because anyone who could open it could hold the lock.
type controlSocket struct {
	config    *Config
	lock      *os.File
	namespace ipc.NamespaceCookie
	// socket is not yet bound until listener is set.
	socket   *os.File
	listener *net.UnixListener
}

// lockControlSocket takes the socket's name, and tells programs which interfaces to leave alone.
func lockControlSocket(config *Config) (*controlSocket, error) {
	if limit := len(unix.RawSockaddrUnix{}.Path); len(config.Socket) >= limit {
		return nil, fmt.Errorf("the socket's path is %d bytes long, and Linux allows %d: choose a shorter one", len(config.Socket), limit-1)
	}
	if err := os.MkdirAll(filepath.Dir(config.Socket), 0o755); err != nil {
		return nil, fmt.Errorf("making the socket's folder: %w", err)
	}
	lock, err := lockFile(config.Socket)
	if err != nil {
		return nil, err
	}
	s := &controlSocket{config: config, lock: lock}
	if err = s.removeStaleSocket(); err == nil {
		err = s.prepare()
	}
	if err != nil {
		s.unlock()
		return nil, err
	}
	return s, nil
}

func lockFile(socket string) (*os.File, error) {
	name := socket + ".lock"
	for {
		file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
		if err != nil {
			return nil, fmt.Errorf("opening the socket's lock file: %w", err)
		}
		if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			_ = file.Close()
			if errors.Is(err, unix.EWOULDBLOCK) {
				return nil, fmt.Errorf("another srcpd (pid %d) has the socket %s: stop it, or choose another --socket", ipc.ReadSetup(socket).PID, socket)
			}
			return nil, fmt.Errorf("locking %s: %w", name, err)
		}
		// Its last owner may have removed it since we opened it.
		ours, _ := file.Stat()
		if named, err := os.Stat(name); err == nil && os.SameFile(ours, named) {
			return file, nil
		}
		_ = file.Close()
	}
}

func (s *controlSocket) removeStaleSocket() error {
	name := s.config.Socket
	info, err := os.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket: move it, or choose another --socket", name)
	}
	conn, err := net.Dial(ipc.Network, name)
	if errors.Is(err, unix.ECONNREFUSED) {
		return os.Remove(name)
	} else if err == nil {
		_ = conn.Close()
	}
	return fmt.Errorf("another program listens on %s: stop it, or choose another --socket", name)
}

func (s *controlSocket) prepare() error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("creating the socket: %w", err)
	}
	s.socket = os.NewFile(uintptr(fd), s.config.Socket)
	if s.namespace, err = ipc.NamespaceOf(fd); err != nil {
		return err
	}
	setup := ipc.Setup{Version: ipc.Version, PID: os.Getpid(), Namespace: s.namespace, Interfaces: s.config.Interfaces}
	// Renaming leaves no moment without the file.
	name := ipc.SetupFile(s.config.Socket)
	draft, err := os.CreateTemp(filepath.Dir(name), ".setup")
	if err == nil {
		defer os.Remove(draft.Name())
		err = errors.Join(json.NewEncoder(draft).Encode(setup), draft.Chmod(0o644), draft.Close(), os.Rename(draft.Name(), name))
	}
	if err != nil {
		return fmt.Errorf("writing the socket's setup file: %w", err)
	}
	return nil
}

// open listens only once the permissions are right, which net.Listen cannot do.
func (s *controlSocket) open() error {
	name, fd := s.config.Socket, int(s.socket.Fd())
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		return fmt.Errorf("binding %s: %w", name, err)
	}
	var listener net.Listener
	err := errors.Join(os.Lchown(name, -1, s.config.Group), os.Chmod(name, s.config.Mode))
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w (srcpd's user must be in the socket's group)", err)
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err == nil {
		listener, err = net.FileListener(s.socket)
	}
	if err != nil {
		_ = os.Remove(name)
		return fmt.Errorf("setting up the socket: %w", err)
	}
	s.listener, _ = listener.(*net.UnixListener)
	return s.socket.Close()
}

// stopAccepting turns new clients away.
func (s *controlSocket) stopAccepting() {
	if s.listener != nil {
		_ = os.Remove(s.config.Socket)
		// Whichever goroutine is last to use the listener would be the one to close it.
		_ = s.listener.SetDeadline(time.Now())
	}
}

// unlock lets another daemon have the name.
func (s *controlSocket) unlock() {
	if !s.config.KeepSetup {
		_ = os.Remove(ipc.SetupFile(s.config.Socket))
	}
	_ = os.Remove(s.lock.Name())
	if s.listener != nil {
		closeSocket(s.listener)
	}
	_ = s.socket.Close()
	_ = s.lock.Close()
}
