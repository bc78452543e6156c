//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// poller lets a goroutine sleep until a descriptor is readable or an alarm rings.
//
// The descriptors are in an epoll set of our own, and only that set is known to
// Go's poller. Go's would wake a thread for every packet, even while a caller is
// spinning on the same socket; ours is armed only while nobody is. The alarm is
// a timerfd because an idle Go runtime rounds its timers up to a millisecond.
type poller struct {
	file         *os.File
	raw          syscall.RawConn
	epoll, timer int
	sources      []int
	// listed counts the sources that are in the set. Calls of arm and disarm must
	// not overlap.
	listed int

	events [8]unix.EpollEvent
	ready  int
	// collect is a field so that waiting allocates no closure.
	collect func(uintptr) bool
}

// wakeup is why a wait ended.
type wakeup struct{ alarm, fault bool }

func newPoller(sources ...int) (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create: %w", err)
	}
	err = unix.SetNonblock(epoll, true)
	p := &poller{file: os.NewFile(uintptr(epoll), "epoll"), epoll: epoll, timer: -1, sources: sources}
	p.collect = func(uintptr) bool {
		p.ready, _ = unix.EpollWait(epoll, p.events[:], 0) // It cannot fail without waiting.
		return p.ready > 0
	}
	if err == nil {
		err = p.register()
	}
	if err != nil {
		p.close()
		return nil, fmt.Errorf("setting up epoll: %w", err)
	}
	return p, nil
}

func (p *poller) register() (err error) {
	if p.raw, err = p.file.SyscallConn(); err != nil {
		return err
	}
	if p.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK); err != nil {
		return err
	}
	// Edge-triggered, so that the timer need not be read.
	return p.control(unix.EPOLL_CTL_ADD, p.timer, unix.EPOLLIN|unix.EPOLLET)
}

func (p *poller) control(op, fd int, events uint32) error {
	return unix.EpollCtl(p.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// arm makes any readable source end a wait.
func (p *poller) arm() {
	for ; p.listed < len(p.sources); p.listed++ {
		if p.control(unix.EPOLL_CTL_ADD, p.sources[p.listed], unix.EPOLLIN) != nil {
			// The kernel is out of memory for watches. Until it has some, look often.
			_ = p.file.SetReadDeadline(time.Now().Add(time.Millisecond))
			return
		}
	}
}

// addSource leaves the poller armed or disarmed, as it was.
func (p *poller) addSource(fd int) {
	if p.sources = append(p.sources, fd); p.listed > 0 {
		p.arm()
	}
}

// disarm takes the sources out of the set. Even a disabled entry would have the
// kernel take the set's lock for every packet, on both the sender's core and ours.
func (p *poller) disarm() {
	for ; p.listed > 0; p.listed-- {
		_ = p.control(unix.EPOLL_CTL_DEL, p.sources[p.listed-1], 0) // It is there, so this cannot fail.
	}
}

// addBell makes each ring of a bell end a wait. It stays in the set while the
// poller is disarmed, because it is rung only on request.
func (p *poller) addBell(fd int) error {
	if err := p.control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN|unix.EPOLLET); err != nil {
		return fmt.Errorf("watching srcpd's bell: %w", err)
	}
	return nil
}

// ring acts as if the bell had rung. A bell is always readable, so polling it
// anew is enough.
func (p *poller) ring(bell int) { _ = p.control(unix.EPOLL_CTL_MOD, bell, unix.EPOLLIN|unix.EPOLLET) }

func (p *poller) remove(bell int) { _ = p.control(unix.EPOLL_CTL_DEL, bell, 0) }

func (p *poller) setAlarm(d time.Duration) {
	// Zero would cancel the timer. With a valid time the call cannot fail.
	_ = unix.TimerfdSettime(p.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(d, 1)))}, nil)
}

// wait reports false once the poller is closed.
func (p *poller) wait() (w wakeup, open bool) {
	if err := p.raw.Read(p.collect); err != nil {
		return w, errors.Is(err, os.ErrDeadlineExceeded) && p.file.SetReadDeadline(time.Time{}) == nil
	}
	for _, event := range p.events[:p.ready] {
		if int(event.Fd) == p.timer {
			w.alarm = true
			continue
		}
		w.fault = w.fault || event.Events&unix.EPOLLERR != 0
	}
	return w, true
}

// close ends a wait. It leaves the sources open.
func (p *poller) close() {
	_ = p.file.Close()
	if p.timer >= 0 {
		_ = unix.Close(p.timer)
	}
}
