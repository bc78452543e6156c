package farmcmd

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/srcp/farm"
)

// maxCelsius is past anything that a sensor reports.
const maxCelsius = 1000

// worker is srcpfarm work.
type worker struct {
	config         farm.Worker
	network        network
	address, sysfs string
	command        []string
}

func (w *worker) declare(flags *flagSet) {
	flags.integer(&w.config.Jobs, "jobs", 0, maxJobs)
	flags.StringVar(&w.config.Name, "name", "", "")
	flags.number(&w.config.Speed, "speed", minSpeed, maxSpeed)
	flags.DurationVar(&w.config.Patience, "wait", 5*time.Minute, "")
	flags.number(&w.config.MaxBatteryCelsius, "max-battery-temp", 1, maxCelsius)
	flags.number(&w.config.MaxCPUCelsius, "max-cpu-temp", 1, maxCelsius)
	flags.integer(&w.config.MinCharge, "min-battery", 0, 100)
	flags.filename(&w.sysfs, "sysfs")
	w.network.declare(flags)
}

func (w *worker) check(flags *flagSet) (err error) {
	c := &w.config
	switch {
	case flags.ArgsLenAtDash() != 1 || flags.Arg(1) == "":
		return errors.New("give the coordinator's HOST:PORT, then --, then the command to run")
	case c.Patience < 0:
		return errors.New("--wait must not be negative: 0 waits for ever")
	}
	// To package farm, zero means the default.
	if c.Patience == 0 {
		c.Patience = -1
	}
	if c.MinCharge == 0 && flags.Changed("min-battery") {
		c.MinCharge = -1
	}
	if c.Jobs == 0 && flags.Changed("jobs") {
		c.Jobs = min(runtime.GOMAXPROCS(0), maxJobs)
	}
	w.command = flags.Args()[1:]
	w.address, err = coordinatorAddress(flags.Arg(0))
	return err
}

// coordinatorAddress gives a bare host the default port.
func coordinatorAddress(text string) (string, error) {
	address := text
	if ip, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		address = net.JoinHostPort(ip.String(), defaultPort)
	} else if !strings.Contains(text, ":") {
		address = net.JoinHostPort(text, defaultPort)
	}
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || isPort(host) || !isPort(port) || port == "0" {
		return "", fmt.Errorf("the coordinator is given as %q: it must be HOST or HOST:PORT", text)
	}
	return address, nil
}

func (w *worker) run() (err error) {
	if w.config.Network, err = w.network.config(); err != nil {
		return err
	}
	if w.sysfs != "" {
		// A mistyped name would lift the owner's limits unnoticed.
		if _, err := os.ReadDir(w.sysfs); err != nil {
			return fmt.Errorf("--sysfs: %w", err)
		}
		w.config.Sysfs = os.DirFS(w.sysfs)
	}
	command, err := newCommand(w.command)
	if err != nil {
		return err
	}
	var notices pauseNotices
	w.config.OnPause = func(reason string) {
		command.groups.pause(reason != "")
		notices.tell(reason)
	}
	w.config.OnConnect = func(trouble error) {
		if trouble != nil {
			say("waiting for the coordinator at %s: %v", w.address, trouble)
		} else {
			say("connected to %s", w.address)
		}
	}
	surviveBrokenPipes()
	return farm.WorkChunks(cli.Interruptible(), w.address, w.config, command.run)
}
