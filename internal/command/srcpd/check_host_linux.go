package srcpd

import (
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/daemon"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/xsk"
)

// plainLink stands in where a probe needs an interface's measurements but no interface.
var plainLink = netinfo.Link{MTU: 1500}

// capabilities has a bit for each, such as 1<<unix.CAP_BPF.
type capabilities uint64

func effectiveCapabilities() (capabilities, error) {
	var halves [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &halves[0]); err != nil {
		return 0, fmt.Errorf("reading this process's capabilities: %w", err)
	}
	return capabilities(halves[1].Effective)<<32 | capabilities(halves[0].Effective), nil
}

func (c capabilities) allow(capability int) bool {
	// CAP_BPF was split from CAP_SYS_ADMIN, which still includes it.
	return c&(1<<capability) != 0 || capability == unix.CAP_BPF && c.allow(unix.CAP_SYS_ADMIN)
}

func checkCapabilities(held capabilities) []finding {
	judge := func(capability int, name, purpose string) finding {
		if held.allow(capability) {
			return finding{gradeOK, name, "held"}
		}
		return finding{gradeFail, name, "needed to " + purpose + ": run as root, or grant it as srcpd.service does"}
	}
	return []finding{
		judge(unix.CAP_NET_RAW, "CAP_NET_RAW", "open AF_XDP sockets"),
		judge(unix.CAP_BPF, "CAP_BPF", "load the XDP program"),
		judge(unix.CAP_NET_ADMIN, "CAP_NET_ADMIN", "attach the XDP program"),
	}
}

func checkKernel(held capabilities) []finding {
	diagnostics := finding{gradeOK, "UDP diagnostics", "the kernel tells who owns a port"}
	if err := daemon.CheckSocketLookup(); err != nil {
		diagnostics.grade, diagnostics.text = gradeFail, err.Error()
	}
	return []finding{
		judgeProbe("AF_XDP", "sockets open", xsk.Permitted(), held.allow(unix.CAP_NET_RAW)),
		judgeProbe("XDP program", "loads", loadProgram(), held.allow(unix.CAP_BPF) && held.allow(unix.CAP_NET_ADMIN)),
		diagnostics,
	}
}

func loadProgram() error {
	program, err := bpf.Load(1, portswitch.MaxFrame(plainLink))
	if err != nil {
		return err
	}
	return program.Close()
}

// judgeProbe tells a feature that is missing from one that we may not try.
func judgeProbe(item, success string, err error, entitled bool) finding {
	switch denied := errors.Is(err, unix.EPERM); {
	case err == nil:
		return finding{gradeOK, item, success}
	case denied && !entitled:
		return finding{gradeWarn, item, "cannot tell without privileges: check again as root"}
	case denied:
		return finding{gradeFail, item, "forbidden despite the capabilities: leave the user namespace, or allow it in the seccomp or security profile"}
	case errors.Is(err, unix.EAFNOSUPPORT):
		return finding{gradeFail, item, "unsupported: " + err.Error()}
	}
	return finding{gradeFail, item, fmt.Sprintf("unsupported: %v (needs a recent kernel with CONFIG_BPF_SYSCALL and CONFIG_XDP_SOCKETS)", err)}
}

// memoryNeed is bytes of locked memory: for full speed, and to run at all.
type memoryNeed struct{ wanted, least uint64 }

func memoryFor(link netinfo.Link, queues int) memoryNeed {
	wanted, least := portswitch.LockedMemory(link, queues)
	return memoryNeed{uint64(wanted), uint64(least)}
}

// memoryNeeded is for serving all the usable links together, or else any one.
func memoryNeeded(links []linkReport, together bool) (need memoryNeed) {
	for _, l := range links {
		switch {
		case !l.usable():
		case together || need == memoryNeed{}:
			need = memoryNeed{need.wanted + l.memory.wanted, need.least + l.memory.least}
		default:
			need = memoryNeed{max(need.wanted, l.memory.wanted), min(need.least, l.memory.least)}
		}
	}
	if need == (memoryNeed{}) {
		return memoryFor(plainLink, 1)
	}
	return need
}

func checkLockedMemory(held capabilities, need memoryNeed) finding {
	const item = "locked memory"
	if held.allow(unix.CAP_IPC_LOCK) {
		return finding{gradeOK, item, "unlimited, through CAP_IPC_LOCK"}
	}
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
	allowed, wanted := "RLIMIT_MEMLOCK is "+humanize.IBytes(limit.Cur), humanize.IBytes(need.wanted)
	remedy := fmt.Sprintf("raise it (ulimit -l %d, or LimitMEMLOCK=), or grant CAP_IPC_LOCK", need.wanted>>10)
	switch {
	case err != nil:
		return finding{gradeWarn, item, fmt.Sprintf("cannot tell (%v): see that ulimit -l allows %s", err, wanted)}
	case limit.Cur == math.MaxUint64:
		return finding{gradeOK, item, "unlimited"}
	case limit.Cur < need.least:
		return finding{gradeFail, item, fmt.Sprintf("%s, and at least %s is needed: %s", allowed, humanize.IBytes(need.least), remedy)}
	case limit.Cur < need.wanted:
		return finding{gradeWarn, item, fmt.Sprintf("%s, short of %s, so rings will be smaller: %s", allowed, wanted, remedy)}
	}
	return finding{gradeOK, item, fmt.Sprintf("%s, and %s is wanted", allowed, wanted)}
}
