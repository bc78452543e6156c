//go:build linux

package testlan

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
)

// InOctets returns how many bytes the host's IPv4 and IPv6 stacks have
// received, IP headers and loopback traffic included. Frames that XDP takes
// are not counted.
func (h *Host) InOctets() uint64 {
	h.t.Helper()
	var total uint64
	h.must("read the IP counters", func() error {
		v4, err := inOctets4()
		if err != nil {
			return err
		}
		v6, err := inOctets6()
		total = v4 + v6
		return err
	})
	return total
}

// inOctets4 reads a table in which each line of names precedes its line of values.
func inOctets4() (uint64, error) {
	const path = "/proc/thread-self/net/netstat"
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	column := -1
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if column >= 0 && column < len(fields) {
			return strconv.ParseUint(fields[column], 10, 64)
		}
		column = slices.Index(fields, "InOctets")
	}
	return 0, fmt.Errorf("no InOctets in %s", path)
}

func inOctets6() (uint64, error) {
	const path = "/proc/thread-self/net/snmp6"
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, "Ip6InOctets"); ok {
			return strconv.ParseUint(strings.TrimSpace(value), 10, 64)
		}
	}
	return 0, fmt.Errorf("no Ip6InOctets in %s", path)
}

// XDPAttached reports whether any of the host's links has an XDP program, in any mode.
func (h *Host) XDPAttached() bool {
	h.t.Helper()
	var links []netlink.Link
	h.must("list links", func() (err error) {
		links, err = netlink.LinkList()
		return err
	})
	return slices.ContainsFunc(links, func(link netlink.Link) bool {
		xdp := link.Attrs().Xdp
		return xdp != nil && xdp.Attached
	})
}

var nftCounter = regexp.MustCompile(`counter packets (\d+)`)

// Counted returns the sum of the packet counters in the rules of an nftables
// object, such as "chain inet filter input".
func (h *Host) Counted(object string) (packets uint64) {
	h.t.Helper()
	for _, match := range nftCounter.FindAllStringSubmatch(h.Run("nft", "list "+object), -1) {
		h.must("read a counter of "+object, func() error {
			n, err := strconv.ParseUint(match[1], 10, 64)
			packets += n
			return err
		})
	}
	return packets
}
