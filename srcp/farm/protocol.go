package farm

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"io"
	"time"

	"github.com/srcp/srcp/internal/parallel/schedule"
	"github.com/srcp/srcp/srcp"
)

// Each of a worker's cores has a stream to the coordinator, of values in gob:
//
//	hello   →
//	        ←  welcome
//	status  →             at once, with each outcome, and when the sensors change
//	        ←  order      a chunk when the core is idle, a request to drop it, or the end
const protocolVersion = 1

const (
	// MaxResult is the most bytes that a chunk may give. One that gives more has failed, and is split.
	MaxResult = 256 << 20
	// MaxInput is the most bytes of input for one item.
	MaxInput = 64 << 20

	// maxChunk bounds a message whose items each have a part of it.
	maxChunk = 1 << 20
	// maxMessage leaves room for the lengths of those parts.
	maxMessage  = MaxResult + 16*maxChunk
	maxGreeting = 64 << 10
	// maxText is the most that is kept of a worker's name, or a reason.
	maxText = 1024
)

type hello struct {
	Version int
	Name    string
	// Process is a random text that tells workers of one name apart.
	Process string
	Speed   float64
}

type welcome struct {
	Version int
	// Job tells a resumed coordinator from another job's.
	Job        identity
	Thermostat bool
}

type status struct {
	Condition schedule.Condition
	// Celsius is the temperature to which the Condition's headroom applies.
	Celsius float64
	// Finished is set if the chunk is over. It then has a Failure, or its outcome as the journal
	// would have it, whose parser bounds the memory that a worker can claim.
	Finished bool
	Failure  string
	Record   []byte
}

type order struct {
	Chunk *Chunk
	Drop  bool
	// End is set when the job is over, with a Failure unless it succeeded.
	End     bool
	Failure string
}

// link is one end of a stream. One goroutine may send while another receives.
type link struct {
	conn    *srcp.Conn
	limited io.LimitedReader
	decoder *gob.Decoder
	encoder *gob.Encoder
}

func newLink(conn *srcp.Conn) *link {
	l := &link{conn: conn, limited: io.LimitedReader{R: conn}, encoder: gob.NewEncoder(conn)}
	l.decoder = gob.NewDecoder(bufio.NewReader(&l.limited))
	return l
}

type message interface {
	hello | welcome | status | order
}

func send[M message](l *link, m M) error { return l.encoder.Encode(&m) }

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

func versionError(theirs int) error {
	return fmt.Errorf("the coordinator speaks version %d of the farm protocol, and this worker %d: use one release for both", theirs, protocolVersion)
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
