package srcpd

import (
	"fmt"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"

	"github.com/srcp/srcp/internal/daemon"
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// ourProgram is the name of the function in bpf/steer.c.
const ourProgram = "srcp_steer"

// runningDaemon is the one at a socket, if any. It is asked at most once, since
// it may be frozen.
type runningDaemon struct {
	socket string
	status func() (ipc.Status, error)
}

func newRunningDaemon(socket string) runningDaemon {
	return runningDaemon{socket, sync.OnceValues(func() (ipc.Status, error) { return queryStatus(socket) })}
}

// reserver also believes a daemon of another user, if the setup file vouches for it.
func (r runningDaemon) reserver(name string) (holder ipc.Process, found bool) {
	holder, found = daemon.Reserver(name)
	return holder, found || holder.PID != 0 && holder.PID == ipc.ReadSetup(r.socket).PID
}

// account returns what holder says of an interface, if it is the daemon that answers.
func (r runningDaemon) account(holder ipc.Process, name string) (i ipc.InterfaceStatus, answered bool) {
	if status, err := r.status(); err == nil && status.PID == holder.PID {
		for _, i := range status.Interfaces {
			if i.Name == name {
				return i, true
			}
		}
	}
	return i, false
}

// checkProgram tells a daemon's program from a stranger's, on the carrier of the
// interface to be served. A reservation does not settle that:
// its daemon may be waiting for the stranger to leave.
func checkProgram(served string, link netinfo.Link, running runningDaemon) (f finding, serving bool) {
	const item = "program"
	if !link.HasXDP && portswitch.Reserved(link) {
		return finding{gradeFail, item, "an SRCP program has suspended its own, and keeps the queues: stop it (ss -xap | grep srcp/suspended shows it); started after srcpd, it will share"}, false
	} else if !link.HasXDP {
		return finding{gradeOK, item, "none is attached"}, false
	}
	id, name := attachedProgram(link.Index)
	if holder, reserved := running.reserver(served); reserved {
		owner := fmt.Sprintf("the running srcpd's (pid %s, user %s)", formatPID(holder.PID), holder.User)
		switch account, answered := running.account(holder, served); {
		case account.Mode != "":
			return finding{gradeOK, item, owner + ", in " + account.Mode + " mode"}, account.Serving
		case answered:
		case name == ourProgram:
			return finding{gradeOK, item, owner}, false
		case name == "":
			return finding{gradeWarn, item, fmt.Sprintf("id %d is probably %s: to be sure, check again as root or in its socket's group", id, owner)}, false
		}
	}
	remedy := "stop its owner (bpftool net shows it), or run ip link set " + link.Name + " xdp off"
	if name == ourProgram {
		remedy = "stop the SRCP program that attached it (ss --xdp -p shows it); started after srcpd, it will share"
	}
	if name != "" {
		name = " (" + name + ")"
	}
	return finding{gradeFail, item, fmt.Sprintf("another XDP program is attached, id %d%s: %s", id, name, remedy)}, false
}

// attachedProgram returns what it can find out. The name takes CAP_SYS_ADMIN.
func attachedProgram(index int) (id ebpf.ProgramID, name string) {
	link, err := netlink.LinkByIndex(index)
	if err != nil || link.Attrs().Xdp == nil {
		return 0, ""
	}
	id = ebpf.ProgramID(link.Attrs().Xdp.ProgId)
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return id, ""
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return id, ""
	}
	return id, info.Name
}
