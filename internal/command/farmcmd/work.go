package farmcmd

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/srcp/srcp/srcp"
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
	chunks         bool
}

func (w *worker) declare(flags *flagSet) {
	flags.jobs(&w.config.Jobs)
	flags.timeout(&w.config.Timeout)
	flags.BoolVar(&w.chunks, "chunks", false, "")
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
		c.Jobs = allCores()
	}
	w.command = flags.Args()[1:]
	c.EachItem = !w.chunks && wantsItems(w.command)
	w.address, err = coordinatorAddress(flags.Arg(0))
	return cmp.Or(err, w.network.check())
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
	} else if _, err := netip.ParseAddr(host); err != nil && !resolvesNames && host != "localhost" {
		return "", fmt.Errorf("this build cannot look up %q: give an IP address, or build with CGO_ENABLED=1", host)
	}
	return address, nil
}

func (w *worker) run() error {
	if w.sysfs != "" {
		// A mistyped name would lift the owner's limits unnoticed.
		if _, err := os.ReadDir(w.sysfs); err != nil {
			return fmt.Errorf("--sysfs: %w", err)
		}
		w.config.Sysfs = os.DirFS(w.sysfs)
	}
	command, err := newCommand(w.command, w.config.EachItem)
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
	w.config.Jobs = fitJobs(w.config.Jobs)
	followSuspension(&command.groups)
	ctx := interruptible()
	return w.network.asWorker(ctx, func(config srcp.Config) error {
		w.config.Network = config
		return farm.WorkStreams(ctx, w.address, w.config, command.run)
	})
}
