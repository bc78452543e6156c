//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// program is a command that is not ours.
type program struct{ name, debianPackage string }

func (p program) installed() error {
	if _, err := exec.LookPath(p.name); err != nil {
		return fmt.Errorf("%s is not installed; Debian has it in %s", p.name, p.debianPackage)
	}
	return nil
}

// tool is a contender that is a program of its own, and does its own timing.
type tool struct {
	program
	roles []string
	// call gives the arguments and environment for one end, which uses device.
	// The server must take its client on the TCP port of j.Server.
	call func(j *job, device string) (arguments, environment []string)
	// parse reads the client's output.
	parse func(j *job, output string) (figures, error)
}

var tools = map[string]tool{"libfabric rxd": libfabric, "ucx tcp": ucx}

func installed(contender string) error {
	if t, external := tools[contender]; external {
		return t.installed()
	}
	switch contender {
	case gnuParallel:
		return parallelProgram.installed()
	case stunnel:
		return stunnelProgram.installed()
	case netcat:
		return netcatProgram.installed()
	case openMPI, openMPIShared:
		return openMPIInstalled()
	}
	return nil
}

func (j *job) isServer() bool { return slices.Contains(serverRoles, j.Role) }

// iterations fills about j.Duration, since the tools stop at a count and not at a time.
func (j *job) iterations(each time.Duration) int { return max(leastTrips, int(j.Duration/each)) }

// play follows the protocol of job.serve or job.dial.
func (t tool) play(j *job) error {
	if !slices.Contains(t.roles, j.Role) {
		return fmt.Errorf("%s has no such role", t.name)
	}
	peer := j.Server.Addr()
	if j.isServer() {
		peer = j.Client.Addr()
	}
	route, err := routeTo(peer)
	if err != nil {
		return err
	}
	if err := errors.Join(t.installed(), j.checkAlone(peer)); err != nil {
		return err
	}
	arguments, environment := t.call(j, route.Link.Name)
	var output bytes.Buffer
	cmd := exec.Command(t.name, arguments...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), environment...), &output, &output
	ended := make(chan error, 1)
	go func() {
		// The thread is never unlocked: its mounts are its own, and its end kills the tool.
		runtime.LockOSThread()
		if err := runWithOwnSysfs(cmd); err != nil {
			ended <- fmt.Errorf("%v: %w\n%s", cmd, err, &output)
		}
		close(ended)
	}()
	if j.isServer() {
		return superviseServer(j.Server.Port(), ended)
	}
	if err := <-ended; err != nil {
		return err
	}
	f, err := t.parse(j, output.String())
	if err != nil {
		return fmt.Errorf("%w in the output of %s:\n%s", err, t.name, &output)
	}
	f.print()
	return nil
}

// runWithOwnSysfs does as "ip netns exec" does. UCX looks for devices in /sys, which
// lists those of the network namespace that mounted it.
func runWithOwnSysfs(cmd *exec.Cmd) error {
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	}
	if err == nil {
		// On a real host /sys is right already, and Linux refuses to mount it on itself.
		if err = unix.Mount("sysfs", "/sys", "sysfs", unix.MS_RDONLY, ""); errors.Is(err, unix.EBUSY) {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("mounting a private /sys: %w", err)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}

// superviseServer watches the table of sockets, since a tool would take a trial
// connection for its one client.
func superviseServer(port uint16, ended <-chan error) error {
	const listenState, pollInterval = "0A", 5 * time.Millisecond
	listening := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 %s `, port, listenState))
	for {
		sockets, err := os.ReadFile("/proc/self/net/tcp")
		if err != nil {
			return err
		}
		if listening.Match(sockets) {
			break
		}
		select {
		case err := <-ended:
			return errors.Join(errors.New("it ended without listening"), err)
		case <-time.After(pollInterval):
		}
	}
	figures{}.print()
	if err := <-ended; err != nil {
		return err
	}
	figures{}.print()
	awaitStep()
	return nil
}

// column finds a heading, and returns the positive number under it in the last row.
func column(output string, split func(line string) []string, heading string) (float64, error) {
	var headings []string
	var value float64
	for line := range strings.Lines(output) {
		fields := split(strings.TrimSpace(line))
		if slices.Contains(fields, heading) {
			headings = fields
		} else if len(headings) > 0 && len(fields) == len(headings) {
			if number, err := strconv.ParseFloat(fields[slices.Index(headings, heading)], 64); err == nil {
				value = number
			}
		}
	}
	if value > 0 && !math.IsInf(value, 0) {
		return value, nil
	}
	return 0, fmt.Errorf("there is no figure for %s", heading)
}
