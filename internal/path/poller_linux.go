//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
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
	// armed is cleared by the waiting goroutine when a source fires.
	armed atomic.Bool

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
	err = p.control(unix.EPOLL_CTL_ADD, p.timer, unix.EPOLLIN|unix.EPOLLET)
	for _, fd := range p.sources {
		err = errors.Join(err, p.control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLONESHOT))
	}
	return err
}

func (p *poller) control(op, fd int, events uint32) error {
	return unix.EpollCtl(p.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// arm makes the next readable source end a wait, once, and disarm undoes that.
func (p *poller) arm()    { p.setArmed(true, unix.EPOLLIN) }
func (p *poller) disarm() { p.setArmed(false, 0) }

func (p *poller) setArmed(armed bool, events uint32) {
	if p.armed.Load() == armed {
		return
	}
	p.armed.Store(armed)
	for _, fd := range p.sources {
		// Changing a registered descriptor allocates nothing, and cannot fail.
		_ = p.control(unix.EPOLL_CTL_MOD, fd, events|unix.EPOLLONESHOT)
	}
}

func (p *poller) setAlarm(d time.Duration) {
	// Zero would cancel the timer. With a valid time the call cannot fail.
	_ = unix.TimerfdSettime(p.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(d, 1)))}, nil)
}

// wait reports false once the poller is closed.
func (p *poller) wait() (w wakeup, open bool) {
	if p.raw.Read(p.collect) != nil {
		return w, false
	}
	for _, event := range p.events[:p.ready] {
		if int(event.Fd) == p.timer {
			w.alarm = true
			continue
		}
		p.armed.Store(false)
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
