package srcpd

import (
	"fmt"
	"slices"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/medium/xdp/frame"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/xsk"
)

// linkReport is what the check found out about one interface.
type linkReport struct {
	name     string
	findings []finding
	memory   memoryNeed
	// served is set if a daemon that answers this user serves it now.
	served bool
}

func (l linkReport) usable() bool { return !anyFailed(l.findings) }

func examineLink(namespace *netinfo.Namespace, name string, running runningDaemon) linkReport {
	link, err := namespace.LinkByName(name)
	if err != nil {
		return linkReport{name: name, findings: []finding{{gradeFail, "link", err.Error()}}}
	}
	carrier, err := portswitch.Carrier(namespace, link)
	if err != nil {
		return linkReport{name: name, findings: []finding{{gradeFail, "kind", err.Error()}}}
	}
	kind := finding{gradeOK, "kind", link.Kind}
	if carrier != link {
		kind.text += ", served by attaching to " + carrier.Name
	} else if link.Master != "" {
		kind.text += ", a port of " + link.Master + ": only the peers behind it are served"
	}
	mode, zeroCopy := checkDriver(carrier)
	queues, queueCount := checkQueues(carrier)
	program, served := checkProgram(name, carrier, running)
	return linkReport{
		name:     name,
		findings: []finding{checkUp(link), kind, mode, zeroCopy, queues, checkMTU(carrier), program},
		memory:   memoryFor(carrier, queueCount),
		served:   served,
	}
}

func checkUp(link netinfo.Link) finding {
	if !link.Up {
		return finding{gradeFail, "link", fmt.Sprintf("down, or without a carrier: run ip link set %s up, and see to the other end", link.Name)}
	}
	return finding{gradeOK, "link", "up"}
}

// checkDriver takes the driver's word, since trying it could bounce the link.
func checkDriver(link netinfo.Link) (mode, zeroCopy finding) {
	noZeroCopy := finding{gradeOK, "zero-copy", "no, as always in generic mode"}
	features, err := queryXDPFeatures(link.Index)
	if slices.Contains(portswitch.AttachAuto.Modes(link), bpf.Driver) {
		if card, err := portswitch.Inspect(link); err == nil && card.DriverModeObstacle() != nil {
			return finding{gradeWarn, "mode", "generic, as " + card.DriverModeObstacle().Error()}, noZeroCopy
		}
		return judgeFeatures(features, portswitch.MayZeroCopy(link), err)
	}
	mode = finding{gradeOK, "mode", "generic, which suits a " + link.Kind}
	if features.allowDriverMode() {
		mode.text += "; its driver supports XDP too"
	}
	return mode, noZeroCopy
}

func judgeFeatures(features xdpFeatures, fits bool, err error) (mode, zeroCopy finding) {
	const remedy = ": for more speed, use a NIC and driver that support it"
	mode = finding{gradeOK, "mode", "the driver supports XDP"}
	switch {
	case err != nil:
		unknown := fmt.Sprintf("cannot tell without attaching (%v): srcpd status shows it once srcpd runs", err)
		return finding{gradeWarn, "mode", unknown}, finding{gradeWarn, "zero-copy", unknown}
	case !features.allowDriverMode():
		mode = finding{gradeWarn, "mode", "generic, as the driver does not offer XDP with redirection" + remedy}
	case features&xdpZeroCopy != 0 && !fits:
		return mode, finding{gradeWarn, "zero-copy", "the driver supports it, but SRCP uses it only on a card with an MTU up to 3814"}
	case features&xdpZeroCopy != 0:
		return mode, finding{gradeOK, "zero-copy", "the driver supports it"}
	}
	return mode, finding{gradeWarn, "zero-copy", "the driver does not offer it, so frames are copied" + remedy}
}

func checkQueues(link netinfo.Link) (f finding, queues int) {
	queues, err := xsk.Queues(link.Name)
	if err != nil {
		return finding{gradeFail, "queues", fmt.Sprintf("%v: ethtool -l %s must work", err, link.Name)}, 1
	}
	return finding{gradeOK, "queues", count(queues, "receive queue")}, queues
}

func checkMTU(link netinfo.Link) finding {
	if longest := portswitch.MaxFrame(link); link.MTU+frame.EthernetLen > longest {
		return finding{gradeWarn, "MTU", fmt.Sprintf(
			"%d, but the fast path caps its packets to frames of %d bytes; lower the MTU only if the driver refuses XDP with it", link.MTU, longest)}
	}
	return finding{gradeOK, "MTU", decimal(link.MTU)}
}
