//go:build linux

package testlan

import (
	"fmt"
	"slices"
	"strings"
)

const faultTable = "netdev faults"

// Fault applies an nftables rule, such as "udp dport 7000 drop", to every TCP
// and UDP frame that enters the bridge; ARP and ICMP always pass. Faults add
// up, in the order given, until Heal. Unless the LAN was built with [Wire], a
// whole segmentation batch counts as one frame.
func (l *LAN) Fault(rule string) {
	l.Switch.t.Helper()
	l.addRules(func(int) []string { return []string{rule} })
}

// Lose drops perMille frames in a thousand, at random.
func (l *LAN) Lose(perMille int) {
	l.Switch.t.Helper()
	l.Fault(chance(perMille) + " counter drop")
}

// Corrupt overwrites bytes 100 and 101 after the IP header with 0x5a in
// perMille frames in a thousand, at random. Shorter frames pass unharmed.
func (l *LAN) Corrupt(perMille int) {
	l.Switch.t.Helper()
	l.Fault(chance(perMille) + " counter @th,800,16 set 0x5a5a")
}

// Duplicate delivers perMille unicast frames in a thousand twice, at random.
// The copy escapes faults that are added later.
func (l *LAN) Duplicate(perMille int) {
	l.Switch.t.Helper()
	l.addRules(func(from int) (rules []string) {
		for to, host := range l.Hosts {
			if to != from {
				rules = append(rules, fmt.Sprintf("ether daddr %s %s counter dup to %s", host.MAC, chance(perMille), portName(to)))
			}
		}
		return rules
	})
}

// BlackHole drops IP packets longer than ipBytes, and sends no ICMP error.
func (l *LAN) BlackHole(ipBytes int) {
	l.Switch.t.Helper()
	l.Fault(fmt.Sprintf("meta length > %d counter drop", ipBytes))
}

// Cut drops every TCP and UDP frame. The links keep their carriers.
func (l *LAN) Cut() {
	l.Switch.t.Helper()
	l.Fault("counter drop")
}

// Affected returns how many frames the present faults have acted on. A rule
// given to Fault takes part if it has a counter statement.
func (l *LAN) Affected() uint64 {
	l.Switch.t.Helper()
	return l.Switch.Counted("table " + faultTable)
}

// Heal removes every fault, if there are any. Bottlenecks stay.
func (l *LAN) Heal() {
	l.Switch.t.Helper()
	l.Switch.Run("nft", fmt.Sprintf("add table %[1]s; delete table %[1]s", faultTable))
}

// Bottleneck limits traffic towards host to rate, and drops what overflows
// queue. Both are in the units of tc(8), such as "200mbit" and "64kb". It
// replaces the host's earlier bottleneck.
func (l *LAN) Bottleneck(host *Host, rate, queue string) {
	l.Switch.t.Helper()
	i := slices.Index(l.Hosts, host)
	if i < 0 {
		l.Switch.t.Fatalf("testlan: Bottleneck needs one of this LAN's Hosts")
	}
	const burst = "16kb" // holds a jumbo frame, yet is small beside any useful queue
	l.Switch.Run("tc", "qdisc", "replace", "dev", portName(i), "root", "tbf", "rate", rate, "burst", burst, "limit", queue)
}

// addRules appends to each port's chain of faults, in one transaction. A
// separate chain picks out TCP and UDP, because nft will not let one rule name
// both protocols and then a field of either.
func (l *LAN) addRules(rulesFor func(hostIndex int) []string) {
	l.Switch.t.Helper()
	const chains = `
add chain %[1]s %[2]s
add chain %[1]s %[2]s_ingress { type filter hook ingress device %[2]s priority 0; }
flush chain %[1]s %[2]s_ingress
add rule %[1]s %[2]s_ingress meta l4proto { tcp, udp } jump %[2]s`
	var script strings.Builder
	script.WriteString("add table " + faultTable)
	for i := range l.Hosts {
		fmt.Fprintf(&script, chains, faultTable, portName(i))
		for _, rule := range rulesFor(i) {
			fmt.Fprintf(&script, "\nadd rule %s %s %s", faultTable, portName(i), rule)
		}
	}
	l.Switch.Run("nft", script.String())
}

// chance matches at random. It counts from 1 because nft refuses to compare
// with a number above any that numgen can produce.
func chance(perMille int) string {
	return fmt.Sprintf("numgen random mod 1000 offset 1 <= %d", perMille)
}
