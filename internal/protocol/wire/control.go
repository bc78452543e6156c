package wire

import "encoding/binary"

// Status says how a session ends.
type Status uint8

// The statuses.
const (
	// StatusDone ends a session whose sender has had all its data acknowledged.
	StatusDone Status = iota
	// StatusReply answers any other status, and is not answered itself.
	StatusReply
	// StatusAborted is the application's choice.
	StatusAborted
	// StatusTooLarge answers a message above the sender's limit.
	StatusTooLarge
	// StatusViolation answers ordered bytes that are not records.
	StatusViolation
	// StatusUntrusted says that the peer's key or certificate is not accepted any more.
	StatusUntrusted
)

// MaxReason is the longest Close.Reason, in bytes.
const MaxReason = 255

// Close is the body of a TypeClose packet.
type Close struct {
	Status Status
	// Taken counts the messages that the application has read, or still can.
	Taken Low
	// Reason is text for people, in UTF-8.
	Reason []byte
}

const closeSize = 5

// Append adds the body to b.
func (c *Close) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(append(b, byte(c.Status)), uint32(c.Taken))
	return append(b, c.Reason...)
}

// Parse reads body into c.
func (c *Close) Parse(body []byte) error {
	if len(body) < closeSize || len(body) > closeSize+MaxReason {
		return ErrMalformed
	}
	*c = Close{Status(body[0]), Low(binary.BigEndian.Uint32(body[1:])), body[closeSize:]}
	return nil
}

// Question is what a probe sets out to learn.
type Question uint8

// The questions.
const (
	// QuestionLane asks whether packets arrive without the via-kernel bit.
	QuestionLane Question = iota
	// QuestionSize asks whether packets of the probe's size arrive.
	QuestionSize
	// Questions is their number.
	Questions
)

// Probe is the body of TypeProbe and TypeEcho packets. Any padding may follow.
type Probe struct {
	Question Question
	// Test, in a probe, marks the test packet rather than the reference packet that follows it.
	// In an echo, it says that a test packet with this Serial has arrived.
	Test   bool
	Serial uint16
}

// ProbeSize is the size of a Probe without padding.
const ProbeSize = 4

// Append adds the body to b.
func (p *Probe) Append(b []byte) []byte {
	var test byte
	if p.Test {
		test = 1
	}
	return binary.BigEndian.AppendUint16(append(b, byte(p.Question), test), p.Serial)
}

// Parse reads body into p.
func (p *Probe) Parse(body []byte) error {
	if len(body) < ProbeSize || Question(body[0]) >= Questions || body[1] > 1 {
		return ErrMalformed
	}
	*p = Probe{Question(body[0]), body[1] == 1, binary.BigEndian.Uint16(body[2:])}
	return nil
}
