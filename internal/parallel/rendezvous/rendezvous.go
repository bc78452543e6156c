// Package rendezvous is the topology server and its client. The server gathers the ranks of
// a job, checks that they agree, and gives each the addresses of all.
//
// A rank opens its session with an empty message, and then sends one request and gets one reply,
// each a message of JSON. It reports an abort in the same way.
package rendezvous

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/srcp/srcp/srcp"
)

// version covers this exchange, and the frames that ranks send afterwards.
const version = 2

// Member is what a rank says of itself.
type Member struct {
	Job      string `json:"job"`
	Rank     int    `json:"rank"`
	Size     int    `json:"size"`
	Topology string `json:"topology"`
	// Port is where it takes the other ranks' messages.
	Port uint16 `json:"port"`
}

// Wiring is what a rank needs to reach the others.
type Wiring struct {
	// Token is a random text by which the ranks know each other.
	Token string `json:"token"`
	// Ranks has the address from which each reached the server, with its Port.
	Ranks []netip.AddrPort `json:"ranks"`
	// Hosts has a number for each rank, which is the same for those on one host.
	Hosts []int `json:"hosts"`
	// Addresses has each host's, by its number. ServerHost is the server's number, or -1 if it has no rank.
	Addresses  map[int][]netip.Addr `json:"addresses"`
	ServerHost int                  `json:"server_host"`

	// server is where this rank reached the server, and networks is those of its host.
	server   netip.Addr
	networks []netip.Prefix
}

type request struct {
	Version int `json:"version"`
	Member
	// Addresses is those of its host, unless it listens only on loopback.
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// ByteOrder matters because elements travel as they lie in memory.
	ByteOrder string `json:"byte_order"`
	// Timeout is how much longer the rank will wait.
	Timeout time.Duration `json:"patience_ns"`
	// Abort is set by a rank that is not joining the job, but about to end it.
	Abort bool `json:"abort,omitempty"`
}

type reply struct {
	Refusal string `json:"refusal,omitempty"`
	Wiring
}

// maxMessage holds the Wiring of the largest job.
const maxMessage = 8 << 20

// control keeps the settings that matter to so short an exchange.
func control(network srcp.Config) srcp.Config {
	return srcp.Config{
		Key: network.Key, Keys: network.Keys, KeyFile: network.KeyFile, TLS: network.TLS,
		CertFile: network.CertFile, CertKeyFile: network.CertKeyFile, CAFile: network.CAFile, ServerName: network.ServerName,
		Path: srcp.PathUDP, IPVersion: network.IPVersion, Logger: network.Logger,
		MaxMessage: maxMessage, Events: true, PeerTimeout: 10 * time.Second, KeepAlive: time.Second, SpinTime: -1,
	}
}

// nameRanks gives "rank 2" or "ranks 2, 5-7". The ranks are in ascending order.
func nameRanks(ranks []int) string {
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	var runs []string
	for len(ranks) > 0 {
		last := 0
		for last+1 < len(ranks) && ranks[last+1] == ranks[last]+1 {
			last++
		}
		run := fmt.Sprint(ranks[0])
		if last > 0 {
			run += fmt.Sprint("-", ranks[last])
		}
		runs, ranks = append(runs, run), ranks[last+1:]
	}
	return "ranks " + strings.Join(runs, ", ")
}
