package srcp

import "github.com/srcp/srcp/internal/protocol/engine"

// Limit is what holds a session back at one moment.
type Limit string

// The limits.
const (
	// LimitNone means that the session carries all that the programs give it.
	LimitNone Limit = "none"
	// LimitOpening means that the peer has yet to accept the session.
	LimitOpening Limit = "opening"
	// LimitClosing means that the session is over, though messages may still be unread.
	LimitClosing Limit = "closing"
	// LimitNoAnswer means that data has been sent, and nothing heard for over a second.
	LimitNoAnswer Limit = "no_answer"
	// LimitCredentials means that the peer must first show an acceptable key or certificate again.
	LimitCredentials Limit = "credentials"
	// LimitPeerReader means that data waits for the peer's program to read.
	LimitPeerReader Limit = "peer_reader"
	// LimitOwnReader means that the peer can send no more until this program reads.
	LimitOwnReader Limit = "own_reader"
	// LimitLoss means that data waits, and over 1% of recent packets were lost.
	LimitLoss Limit = "loss"
	// LimitNetwork means that data waits for congestion control, with little or no loss.
	LimitNetwork Limit = "network"
)

var limits = [...]Limit{
	engine.LimitNone: LimitNone, engine.LimitOpening: LimitOpening, engine.LimitClosing: LimitClosing,
	engine.LimitNoAnswer: LimitNoAnswer, engine.LimitCredentials: LimitCredentials, engine.LimitPeerReader: LimitPeerReader,
	engine.LimitOwnReader: LimitOwnReader, engine.LimitLoss: LimitLoss, engine.LimitNetwork: LimitNetwork,
}
