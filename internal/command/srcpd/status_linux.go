package srcpd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/srcp/srcp/internal/daemon/ipc"
)

// statusTimeout is how long a daemon may take to answer before it counts as frozen.
const statusTimeout = 2 * time.Second

// absent fills a cell that has no value.
const absent = "-"

func queryStatus(socket string) (ipc.Status, error) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	return ipc.QueryStatus(ctx, socket)
}

func showStatus(socket string, asJSON bool) error {
	status, err := queryStatus(socket)
	if err != nil {
		return err
	}
	if !asJSON {
		_, err = fmt.Print(formatStatus(&status, time.Now()))
		return err
	}
	encoded, err := json.MarshalIndent(status, "", "  ")
	if err == nil {
		_, err = os.Stdout.Write(append(printableJSON(encoded), '\n'))
	}
	return err
}

func formatStatus(s *ipc.Status, now time.Time) string {
	summary := table{
		{fmt.Sprintf("srcpd %s, pid %d, up %v, at %s", s.Version, s.PID, age(s.Started, now), s.Socket)},
		{fmt.Sprintf("%s now; in all, %s sent, %s received, %s dropped, %d refused", count(len(s.Clients), "client"),
			humanize.IBytes(s.Totals.BytesSent), humanize.IBytes(s.Totals.BytesReceived), formatDrops(s.Totals.Drops), s.Refused)},
	}
	if s.RefusedPorts > 0 {
		summary.add("ports refused: " + decimal(s.RefusedPorts) + "; the log says why")
	}
	sections := []string{summary.String()}
	for _, t := range []table{interfaceTable(s.Interfaces), workerTable(s.Workers), clientTable(s.Clients), refusalTable(s.Refusals, now)} {
		if hasRows := len(t) > 1; hasRows {
			sections = append(sections, t.String())
		}
	}
	if len(s.Clients) > 0 {
		sections = append(sections, "srcpd sees packets, not sessions. For a client's queues and what limits it, run: srcpstat PID\n")
	}
	return strings.Join(sections, "\n")
}

func interfaceTable(interfaces []ipc.InterfaceStatus) table {
	t := table{{"INTERFACE", "MODE", "ZERO-COPY", "QUEUES", "RX DROPS", "TX DROPS", "STATE"}}
	for _, i := range interfaces {
		state, zeroCopy := "serving", "no"
		if !i.Serving {
			state = "waiting: " + i.Trouble
		}
		if i.ZeroCopy {
			zeroCopy = "yes"
		}
		if i.Mode == "" {
			t.add(i.Name, absent, absent, absent, absent, absent, state)
		} else {
			t.add(i.Name, i.Mode, zeroCopy, decimal(i.Queues), decimal(i.ReceiveDrops), decimal(i.SendDrops), state)
		}
	}
	return t
}

func workerTable(workers []ipc.WorkerStatus) table {
	t := table{{"WORKER", "CPU", "QUEUES", "CLIENTS"}}
	for i, w := range workers {
		if pinned := w.CPU >= 0; pinned {
			t.add(decimal(i), decimal(w.CPU), decimal(w.Queues), decimal(w.Clients))
		}
	}
	return t
}

func clientTable(clients []ipc.ClientStatus) table {
	t := table{{"CLIENT", "PID", "USER", "ADDRESS", "SENT", "RECEIVED", "DROPS", "RETRANS", "ROUND TRIP"}}
	for _, c := range clients {
		roundTrip := absent
		if c.RoundTrip > 0 {
			roundTrip = c.RoundTrip.Round(time.Microsecond).String()
		}
		t.add(decimal(c.ID), formatPID(c.PID), c.User, formatPorts(&c),
			humanize.IBytes(c.BytesSent), humanize.IBytes(c.BytesReceived), formatDrops(c.Drops), decimal(c.Retransmissions), roundTrip)
	}
	return t
}

// formatPorts gives such as "[::]:7000", "12 ports" or "[::]:7000 + 1 port".
func formatPorts(c *ipc.ClientStatus) string {
	address, added := netip.AddrPortFrom(c.Address, c.Port).String(), count(c.AddedPorts, "port")
	switch {
	case c.Port == 0:
		return added
	case c.AddedPorts == 0:
		return address
	}
	return address + " + " + added
}

func refusalTable(refusals []ipc.Refusal, now time.Time) table {
	t := table{{"REFUSED", "PID", "USER", "REASON"}}
	for _, r := range refusals {
		t.add(age(r.Time, now).String()+" ago", formatPID(r.PID), r.User, r.Reason)
	}
	return t
}

// dropCount is one field of ipc.Drops, under its name in the JSON.
type dropCount struct {
	reason  string
	packets uint64
}

func byReason(d ipc.Drops) []dropCount {
	return []dropCount{{"ring_full", d.RingFull}, {"invalid", d.Invalid}, {"no_route", d.NoRoute}, {"not_owner", d.NotOwner}}
}

// formatDrops gives "0", or such as "12 ring_full + 1 no_route".
func formatDrops(d ipc.Drops) string {
	var terms []string
	for _, drop := range byReason(d) {
		if drop.packets > 0 {
			terms = append(terms, decimal(drop.packets)+" "+drop.reason)
		}
	}
	return cmp.Or(strings.Join(terms, " + "), "0")
}

// formatPID allows for a process outside the daemon's PID namespace.
func formatPID(pid int) string {
	if pid == 0 {
		return absent
	}
	return decimal(pid)
}

func decimal[N int | uint64](n N) string { return strconv.FormatUint(uint64(n), 10) }

func age(since, now time.Time) time.Duration { return max(now.Sub(since), 0).Round(time.Second) }
