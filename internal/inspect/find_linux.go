package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Find describes the process with that id.
func Find(pid int) (Process, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Process{}, orExited(err)
	}
	p := Process{PID: pid, UID: -1, innerPID: pid}
	for line := range strings.Lines(string(status)) {
		key, value, _ := strings.Cut(line, ":")
		switch fields := strings.Fields(value); {
		case key == "Name":
			p.Name = strings.TrimSpace(value)
		case key == "Uid" && len(fields) > 1:
			p.UID, err = strconv.Atoi(fields[1])
		case key == "NSpid" && len(fields) > 0:
			p.innerPID, err = strconv.Atoi(fields[len(fields)-1])
		}
		if err != nil {
			return Process{}, fmt.Errorf("reading its status: %w", err)
		}
	}
	return p, nil
}

// orExited takes an error from reading a process's files, which go as it exits.
func orExited(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return ErrNoProcess
	}
	return err
}

// List returns the processes that seem to have a socket and that this user may ask, in order of id.
func List() ([]Process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var found []Process
	byNamespace, user := map[uint64][]string{}, os.Geteuid()
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// A process may exit at any step.
		p, err := Find(pid)
		if err != nil || user != 0 && user != p.UID {
			continue
		}
		namespace, err := namespaceOf(pid)
		if err != nil {
			continue
		}
		names, known := byNamespace[namespace]
		if !known {
			if names, err = socketsBeside(pid); err == nil {
				byNamespace[namespace] = names
			}
		}
		if slices.ContainsFunc(names, p.mayOwn) {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b Process) int { return a.PID - b.PID })
	return found, nil
}

// mayOwn goes by the name alone, which anyone can imitate.
func (p Process) mayOwn(socket string) bool {
	return strings.HasPrefix(socket, socketPrefix(p.innerPID))
}

func socketTable(pid int) string { return fmt.Sprintf("/proc/%d/net/unix", pid) }

// namespaceOf identifies a network namespace by its table of sockets. Unlike ns/net, that is
// open to the user of a program that has file capabilities.
func namespaceOf(pid int) (uint64, error) {
	var stat unix.Stat_t
	err := unix.Stat(socketTable(pid), &stat)
	return stat.Ino, err
}

// socketsBeside returns the names of the abstract sockets in a process's network namespace.
func socketsBeside(pid int) (names []string, err error) {
	table, err := os.ReadFile(socketTable(pid))
	for line := range strings.Lines(string(table)) {
		const nameColumn = 7
		if fields := strings.Fields(line); len(fields) == nameColumn+1 && strings.HasPrefix(fields[nameColumn], "@") {
			names = append(names, fields[nameColumn])
		}
	}
	// A connection has its listener's name.
	slices.Sort(names)
	return slices.Compact(names), orExited(err)
}
