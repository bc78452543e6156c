package ipc

import (
	"cmp"
	"net/netip"
	"os"
)

// Version covers the messages and the layout of the shared memory. Adding a
// field that the other side may ignore does not change it.
const Version = 1

// DefaultSocket is where the daemon listens unless told otherwise.
const DefaultSocket = "/run/srcp/srcpd.sock"

// Socket returns the path of the daemon's socket: $SRCP_DAEMON, or the default.
func Socket() string { return cmp.Or(os.Getenv("SRCP_DAEMON"), DefaultSocket) }

// NamespaceCookie identifies a network namespace until the next boot.
type NamespaceCookie uint64

// Greeting opens every connection. Its fields are the same in all versions.
type Greeting struct {
	// Versions are those that the daemon speaks.
	Versions  []int           `json:"versions"`
	Namespace NamespaceCookie `json:"namespace"`
	// Refusal, if set, ends the connection.
	Refusal string `json:"refusal,omitempty"`
}

// Purpose is what a connection is for.
type Purpose string

// The purposes.
const (
	// ToAttach asks for rings.
	ToAttach Purpose = "attach"
	// ForStatus asks for a Status, which follows the Welcome in as many messages
	// as it needs.
	ForStatus Purpose = "status"
)

// Request is the client's first message.
type Request struct {
	Version int     `json:"version"`
	Purpose Purpose `json:"purpose"`
}

// Welcome answers a Request.
type Welcome struct {
	// Refusal, if set, ends the connection.
	Refusal string `json:"refusal,omitempty"`
	// Interfaces are those that the daemon is set up for, served now or not.
	Interfaces []string `json:"interfaces,omitempty"`
	// SlotSize is the room for each packet in the shared memory.
	SlotSize int `json:"slot_size,omitempty"`
	// MaxPorts is how many ports the client may add with PortChanges. A daemon that does not say takes none.
	MaxPorts int `json:"max_ports,omitempty"`
}

// Hop is the way from one of this host's addresses to a peer's.
type Hop struct {
	// Local and Remote have no zones.
	Local  netip.Addr `json:"local"`
	Remote netip.Addr `json:"remote"`
	// Link is the index of the interface between them.
	Link uint32 `json:"link"`
}

// PortChange adds a port to the client's, or removes one. Neither is answered.
type PortChange struct {
	// Add is the way by which the port's peer is reached. The port's bound UDP socket comes with it.
	Add Hop `json:"add,omitzero"`
	// Remove is a port that was added.
	Remove uint16 `json:"remove,omitempty"`
}

// Verdict says whether the daemon carries a Hop's packets.
type Verdict struct {
	// MaxSize is the largest packet that it carries, or zero for none.
	MaxSize  int  `json:"max_size"`
	ZeroCopy bool `json:"zero_copy,omitempty"`
	// Unserved is set if the obstacle is that it is not attached to the interface.
	Unserved bool `json:"unserved,omitempty"`
	// Reason says why, for people.
	Reason string `json:"reason"`
}

// Notice gives the Verdict on a Hop. With the zero Hop it says that an interface
// or address has come or gone, so that any Verdict may be out of date.
type Notice struct {
	Hop     Hop     `json:"hop,omitzero"`
	Verdict Verdict `json:"verdict,omitzero"`
}
