package mpi

import (
	"encoding/binary"
	"errors"
	"math"
)

// Between two ranks, each SRCP message is a frame or a piece.
//
// A small message travels in one frame, if the receiver has granted room for it. Any other
// is offered, and waits at the sender until a receive takes it:
//
//	offer  →
//	       ←  accept, or decline
//	pieces and any rest  →
//	       ←  done
//
// Bodies follow each other in the order of acceptance, so a piece needs no header, and
// can be received straight into the program's buffer. Only its size tells it from a frame.
const (
	// minPiece is what tells a piece from a frame. It is chosen so that the largest frame just fits
	// one batch of Ethernet packets, even with IPv6 and a key.
	minPiece = 60 << 10
	// maxPiece bounds the memory that a body takes on its way. The endpoint copies the last few
	// batches of each piece that it sends, which at this size costs little.
	maxPiece   = 1 << 20
	headerSize = 40
	maxPayload = minPiece - 1 - headerSize
)

type frameKind uint8

const (
	// frameHello goes from the higher rank of each pair, and frameWelcome back. Their
	// source is the sender, their tag the receiver, and their payload a proof of the job's token.
	frameHello frameKind = iota + 1
	frameWelcome
	frameMessage
	// frameOffer has only the envelope. Each side numbers them, from 0.
	frameOffer
	// These answer the offer whose number is in size. frameSkip is for a receive that cannot
	// hold it, and frameDecline for a rank that will make no more.
	frameAccept
	frameSkip
	frameDecline
	frameRest
	frameDone
	// frameCredit carries nothing but what every frame does.
	frameCredit
	// frameLimit raises the limit on unanswered offers to size.
	frameLimit
	// frameGoodbye says that its sender will start no more sends or receives.
	frameGoodbye
	// These end the job. Their source is the rank to blame, and their payload the detail.
	frameDied
	frameAborted
	// frameDisagreement is frameAborted for a mismatched collective.
	frameDisagreement
	// The rest pass only along the tree. frameConnect asks the rank in tag to open a link to the one in source.
	frameConnect
	// frameReady says that a branch has come to the next stage, and frameProceed that all ranks have.
	frameReady
	frameProceed
	// frameSurvey goes down, with a question in tag. Any frameWaits and then one frameTally come
	// back, with payloads of JSON.
	frameSurvey
	frameWaits
	frameTally
)

// counted reports whether the frame is traffic, which a survey must not be itself.
func (k frameKind) counted() bool { return k < frameSurvey }

// A space keeps the messages of one communicator apart from all others.
type space uint64

func (s space) collective() bool { return s&1 != 0 }

// pattern is what a message must have for a receive to take it. A receive's may hold wildcards.
type pattern struct {
	space       space
	source, tag int32
}

// envelope describes a message.
type envelope struct {
	pattern
	of elementType
	// size is in bytes.
	size int64
}

func (e *envelope) status() Status {
	return Status{Source: int(e.source), Tag: int(e.tag), Count: int(min(e.size/int64(e.of.size), math.MaxInt))}
}

type header struct {
	kind frameKind
	// credit is room for unexpected messages that has become free.
	credit uint32
	envelope
}

var le = binary.LittleEndian

func (h *header) put(b []byte) {
	le.PutUint32(b, uint32(h.kind))
	le.PutUint32(b[4:], h.credit)
	le.PutUint64(b[8:], uint64(h.space))
	le.PutUint32(b[16:], uint32(h.source))
	le.PutUint32(b[20:], uint32(h.tag))
	le.PutUint32(b[24:], h.of.code)
	le.PutUint32(b[28:], h.of.size)
	le.PutUint64(b[32:], uint64(h.size))
}

var errBadFrame = errors.New("it sent a malformed frame")

func (h *header) parse(frame []byte) (payload []byte, err error) {
	if len(frame) < headerSize {
		return nil, errBadFrame
	}
	h.kind, h.credit = frameKind(frame[0]), le.Uint32(frame[4:])
	h.pattern = pattern{space(le.Uint64(frame[8:])), int32(le.Uint32(frame[16:])), int32(le.Uint32(frame[20:]))}
	h.of, h.size = elementType{le.Uint32(frame[24:]), le.Uint32(frame[28:])}, int64(le.Uint64(frame[32:]))
	payload = frame[headerSize:]
	if h.kind == frameMessage || h.kind == frameOffer {
		if h.of.size == 0 || h.size < 0 || h.source < 0 || h.tag < 0 || h.kind == frameMessage && h.size != int64(len(payload)) {
			return nil, errBadFrame
		}
	}
	return payload, nil
}
