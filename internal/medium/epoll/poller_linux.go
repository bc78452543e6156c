package epoll

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Poller lets a goroutine sleep until a descriptor is readable or an alarm rings.
//
// The descriptors are in an epoll set of our own, and only that set is known to
// Go's poller. Go's would wake a thread for every packet, even while a caller is
// spinning on the same socket; ours is armed only while nobody is. The alarm is
// a timerfd because an idle Go runtime rounds its timers up to a millisecond.
type Poller struct {
	file         *os.File
	raw          syscall.RawConn
	epoll, timer int
	sources      []int
	// listed counts the sources that are in the set. Calls of Arm and Disarm must
	// not overlap.
	listed int
	// nested are the sources that are epoll sets, and stay in ours. armed says whether they are enabled.
	nested []int
	armed  bool

	events [8]unix.EpollEvent
	ready  int
	// collect is a field so that waiting allocates no closure.
	collect func(uintptr) bool
}

// Wakeup is why a wait ended.
type Wakeup struct{ Alarm, Fault bool }

// New returns a disarmed Poller.
func New(sources ...int) (*Poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create: %w", err)
	}
	err = unix.SetNonblock(epoll, true)
	p := &Poller{file: os.NewFile(uintptr(epoll), "epoll"), epoll: epoll, timer: -1, sources: sources}
	p.collect = func(uintptr) bool {
		p.ready = Ready(epoll, p.events[:])
		return p.ready > 0
	}
	if err == nil {
		err = p.register()
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("setting up epoll: %w", err)
	}
	return p, nil
}

func (p *Poller) register() (err error) {
	if p.raw, err = p.file.SyscallConn(); err != nil {
		return err
	}
	if p.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK); err != nil {
		return err
	}
	// Edge-triggered, so that the timer need not be read.
	return p.control(unix.EPOLL_CTL_ADD, p.timer, unix.EPOLLIN|unix.EPOLLET)
}

func (p *Poller) control(op, fd int, events uint32) error {
	return unix.EpollCtl(p.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// Arm makes any readable source end a wait.
func (p *Poller) Arm() {
	p.enableNested(true)
	for ; p.listed < len(p.sources); p.listed++ {
		if p.control(unix.EPOLL_CTL_ADD, p.sources[p.listed], unix.EPOLLIN) != nil {
			// The kernel is out of memory for watches. Until it has some, look often.
			_ = p.file.SetReadDeadline(time.Now().Add(time.Millisecond))
			return
		}
	}
}

// AddSet adds another epoll set as a source, and leaves the poller armed or disarmed, as it was.
// Adding takes time for each of the set's members, so it is done only once.
func (p *Poller) AddSet(fd int) error {
	if err := p.control(unix.EPOLL_CTL_ADD, fd, eventsIf(p.armed)); err != nil {
		return fmt.Errorf("setting up epoll: %w", err)
	}
	p.nested = append(p.nested, fd)
	return nil
}

// RemoveSet must come before the set is closed, which does the rest.
func (p *Poller) RemoveSet(fd int) {
	p.nested = slices.DeleteFunc(p.nested, func(other int) bool { return other == fd })
}

func eventsIf(armed bool) uint32 {
	if armed {
		return unix.EPOLLIN
	}
	return 0
}

func (p *Poller) enableNested(armed bool) {
	if armed != p.armed {
		p.armed = armed
		for _, fd := range p.nested {
			_ = p.control(unix.EPOLL_CTL_MOD, fd, eventsIf(armed)) // It is there, so this cannot fail.
		}
	}
}

// Disarm takes the sources out of the set. Even a disabled entry would have the
// kernel take the set's lock for every packet, on both the sender's core and ours.
func (p *Poller) Disarm() {
	p.enableNested(false)
	for ; p.listed > 0; p.listed-- {
		_ = p.control(unix.EPOLL_CTL_DEL, p.sources[p.listed-1], 0) // It is there, so this cannot fail.
	}
}

// AddBell makes each ring of a bell end a wait. It stays in the set while the
// poller is disarmed, because it is rung only on request.
func (p *Poller) AddBell(fd int) error {
	if err := p.control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN|unix.EPOLLET); err != nil {
		return fmt.Errorf("watching srcpd's bell: %w", err)
	}
	return nil
}

// Ring acts as if the bell had rung. A bell is always readable, so polling it
// anew is enough.
func (p *Poller) Ring(bell int) { _ = p.control(unix.EPOLL_CTL_MOD, bell, unix.EPOLLIN|unix.EPOLLET) }

// RemoveBell undoes AddBell.
func (p *Poller) RemoveBell(bell int) { _ = p.control(unix.EPOLL_CTL_DEL, bell, 0) }

// SetAlarm makes a wait end after d, in place of any earlier alarm.
func (p *Poller) SetAlarm(d time.Duration) {
	// Zero would cancel the timer. With a valid time the call cannot fail.
	_ = unix.TimerfdSettime(p.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(d, 1)))}, nil)
}

// Wait reports false once the poller is closed.
func (p *Poller) Wait() (w Wakeup, open bool) {
	if err := p.raw.Read(p.collect); err != nil {
		return w, errors.Is(err, os.ErrDeadlineExceeded) && p.file.SetReadDeadline(time.Time{}) == nil
	}
	for _, event := range p.events[:p.ready] {
		if int(event.Fd) == p.timer {
			w.Alarm = true
			continue
		}
		w.Fault = w.Fault || event.Events&unix.EPOLLERR != 0
	}
	return w, true
}

// Close ends a wait. It leaves the sources open.
func (p *Poller) Close() {
	_ = p.file.Close()
	if p.timer >= 0 {
		_ = unix.Close(p.timer)
	}
}

// Ready fills events from an epoll set, and returns their number. It never blocks, which
// allows a raw call.
func Ready(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}
