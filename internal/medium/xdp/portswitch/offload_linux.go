package portswitch

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/route/ethtool"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// Harmless returns nil if a program on link leaves the host's cards and settings alone.
// That holds for virtual links with no card below them. On a card, driver mode may
// interrupt the link, and generic mode turns GRO off for all of the host's traffic.
// It must run in the link's namespace.
func Harmless(namespace *netinfo.Namespace, link netinfo.Link) error {
	below, err := namespace.Below(link)
	if err != nil {
		return err
	}
	if link.Kind == "device" {
		return errors.New("it is a network card")
	}
	for _, lower := range below {
		// Any other kind may lead to a card, perhaps in another namespace.
		if !slices.Contains([]string{"veth", "tuntap", "dummy"}, lower.Kind) {
			return fmt.Errorf("its port %s may lead to a network card", lower.Name)
		}
	}
	var offloads savedOffloads
	defer offloads.forget()
	if err := offloads.save(link, namespace); err != nil || len(offloads.links) == 0 {
		return err
	}
	return fmt.Errorf("attaching would turn %s off on %s", offloads.links[0].features[0], offloads.links[0].name)
}

// savedOffloads are the settings that a program in generic mode clears, and that the
// kernel never restores: LRO and hardware GRO on its link, and LRO on all links below.
type savedOffloads struct {
	links []savedLink
}

type savedLink struct {
	name     string
	device   *ethtool.Device
	features []ethtool.Feature
}

// save adds those that are on now. It must run in the link's namespace.
func (s *savedOffloads) save(link netinfo.Link, namespace *netinfo.Namespace) error {
	below, err := namespace.Below(link)
	if err != nil {
		return err
	}
	err = s.saveLink(link.Name, ethtool.LRO, ethtool.HardwareGRO)
	for _, lower := range below {
		err = errors.Join(err, s.saveLink(lower.Name, ethtool.LRO))
	}
	return err
}

func (s *savedOffloads) saveLink(name string, features ...ethtool.Feature) error {
	device, err := ethtool.Open(name)
	if err == nil {
		features, err = device.Requested(features...)
		known := func(l savedLink) bool { return l.name == name && slices.Equal(l.features, features) }
		if len(features) == 0 || slices.ContainsFunc(s.links, known) {
			device.Close()
		} else {
			s.links = append(s.links, savedLink{name, device, features})
		}
	}
	// A bridge's ports come and go with their containers.
	if err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("read the offloads of %s: %w", name, err)
	}
	return nil
}

// RestoreOffloads turns on again what attaching turned off, ahead of Close. The program
// still works, and leaves joined packets to the kernel. It must not overlap Resume or Close.
func (s *Switch) RestoreOffloads() (failures error) {
	defer s.offloads.forget()
	for _, l := range s.offloads.links {
		failures = errors.Join(failures, l.turnOn())
	}
	return failures
}

func (l savedLink) turnOn() (failures error) {
	for _, feature := range l.features {
		if err := l.device.Request(feature); err != nil && !errors.Is(err, unix.ENODEV) {
			failures = errors.Join(failures, fmt.Errorf("%s is still off: %w; run ethtool -K %s %[1]s on", feature, err, l.name))
		}
	}
	return failures
}

// Offloads are features, by the name of their link.
type Offloads map[string][]ethtool.Feature

// TurnedOff returns what Close would restore. It must not overlap Resume or Close.
func (s *Switch) TurnedOff() Offloads {
	off := Offloads{}
	for _, l := range s.offloads.links {
		off[l.name] = append(off[l.name], l.features...)
	}
	return off
}

// TurnOn passes over links that have gone. It must run in their namespace.
func (o Offloads) TurnOn() (failures error) {
	for name, features := range o {
		device, err := ethtool.Open(name)
		if err == nil {
			err = savedLink{name, device, features}.turnOn()
			device.Close()
		}
		if !errors.Is(err, unix.ENODEV) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func (s *savedOffloads) forget() {
	for _, l := range s.links {
		l.device.Close()
	}
	s.links = nil
}
