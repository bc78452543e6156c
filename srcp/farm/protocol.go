package farm

import (
	"bufio"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp"
)

// Each of a worker's cores has a stream to the coordinator, of values in gob:
//
//	hello   →
//	        ←  welcome
//	status  →             at once, with results, and when the sensors change
//	        ←  order      a chunk when the core is idle, a request to trim or drop it, or the end
//
// Each greeting names the earliest and the latest version that its sender can use for the job.
const (
	// In firstVersion a chunk's results come all together, within its last status.
	firstVersion = 1
	// piecesVersion sends them as they come, after each status. It adds trimming, timeouts and Multiline.
	piecesVersion   = 2
	protocolVersion = piecesVersion
)

const (
	// MaxResult is the most bytes that an item may give. One that gives more has failed.
	MaxResult = 256 << 20
	// MaxInput is the most bytes of input for one item.
	MaxInput = 64 << 20

	// maxJoinedResult is the most for one result of several items, which the coordinator holds whole.
	// A chunk that gives more is split.
	maxJoinedResult = 64 << 20
	// maxChunk bounds a message whose items each have a part of it.
	maxChunk = 1 << 20
	// maxMessage leaves room for the lengths of those parts.
	maxMessage  = MaxResult + 16*maxChunk
	maxGreeting = 64 << 10
	// maxText is the most that is kept of a worker's name, or a reason.
	maxText = 1024
)

type hello struct {
	Version, Latest int
	Name            string
	// Process is a random text that tells workers of one name apart.
	Process string
	Speed   float64
	// EachItem is set if the worker computes a chunk an item at a time.
	EachItem bool
}

type welcome struct {
	Version, Latest int
	// Job tells a resumed coordinator from another job's.
	Job        identity
	Thermostat bool
	Timeout    time.Duration
	// KeepGoing asks for the output of failed items, and WantsTimes for status.Times.
	KeepGoing, WantsTimes bool
}

type status struct {
	Condition schedule.Condition
	// Celsius is the temperature to which the Condition's headroom applies.
	Celsius float64
	// Finished is set if the chunk is over. It then has a Failure, or the last results.
	Finished bool
	Failure  string
	ExitCode int
	// Size counts the bytes that follow the status: the results of the chunk's next items, as the body
	// of a journal's record, whose parser bounds the memory that a worker can claim.
	Size  int
	Times []timing
	// End, if set, is the first item of the chunk that the worker will not start.
	End int
	// Record takes the place of those bytes in firstVersion, and has its header.
	Record []byte
}

// timing is when an item began, counted from the start of its chunk, and how long it ran.
type timing struct{ Start, Took time.Duration }

type order struct {
	Chunk *Chunk
	// Trim asks for the items that have not started.
	Drop, Trim bool
	// End is set when the job is over, with a Failure unless it succeeded.
	End     bool
	Failure string
}

// stream is a *srcp.Conn, or a pipe to a worker in the same process.
type stream interface {
	net.Conn
	Abort(reason string) error
	AwaitReceipt(context.Context) error
}

// link is one end of a stream. One goroutine may send while another receives.
type link struct {
	conn    stream
	limited io.LimitedReader
	reader  *bufio.Reader
	writer  *bufio.Writer
	decoder *gob.Decoder
	encoder *gob.Encoder
}

// writeBuffer gathers small results into writes that are worth a system call.
const writeBuffer = 16 << 10

func newLink(conn stream) *link {
	l := &link{conn: conn, limited: io.LimitedReader{R: conn}, writer: bufio.NewWriterSize(conn, writeBuffer)}
	l.reader = bufio.NewReader(&l.limited)
	l.decoder, l.encoder = gob.NewDecoder(l.reader), gob.NewEncoder(l.writer)
	return l
}

type message interface {
	hello | welcome | status | order
}

func send[M message](l *link, m M) error {
	if err := l.encoder.Encode(&m); err != nil {
		return err
	}
	return l.writer.Flush()
}

// receivePayload reads the results that belong to a status.
func (l *link) receivePayload(s *status, payload *spool) error {
	if s.Size <= 0 || s.Size > maxMessage {
		payload.limit = maxMessage
		payload.adopt(recordBody(s.Record))
		return nil
	}
	l.limited.N, payload.limit = int64(s.Size), s.Size
	payload.reserve(s.Size) // Otherwise it goes to a file.
	_, err := io.CopyN(payload, l.reader, int64(s.Size))
	return err
}

func receive[M message](l *link) (m M, err error) {
	l.limited.N = maxMessage
	err = l.decoder.Decode(&m)
	return m, err
}

// greetingTime is how long a peer may take to say what it is.
const greetingTime = 10 * time.Second

func receiveGreeting[M hello | welcome](l *link) (m M, err error) {
	l.limited.N = maxGreeting
	_ = l.conn.SetReadDeadline(time.Now().Add(greetingTime)) // Decode fails if it is closed.
	defer func() { _ = l.conn.SetReadDeadline(time.Time{}) }()
	err = l.decoder.Decode(&m)
	return m, err
}

func versionError(theirs, ours int) error {
	return fmt.Errorf("the coordinator speaks version %d of the farm protocol, and this worker %d: use one release for both", theirs, ours)
}

// network has a killed peer noticed within about two seconds.
func network(config srcp.Config) srcp.Config {
	if config.KeepAlive == 0 {
		config.KeepAlive = time.Second
	}
	if config.SpinTime == 0 {
		// The cores are for the items.
		config.SpinTime = -1
	}
	return config
}
