package cat

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/srcp/srcp/srcp"
)

// inbound is the direction from the peer to standard output.
type inbound struct {
	conn *srcp.Conn
	// keepOutput leaves standard output open for the next sender.
	keepOutput bool
	// bytes counts what has been written out.
	bytes atomic.Int64
}

// pipePiece is the most that is written at once to anything but a file, so that
// -w, at either end, sees a slow reader's progress.
const pipePiece = 32 << 10

// inboundBuffers spares -k an allocation for each sender.
var inboundBuffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// copy writes out the peer's stream, and gives a receipt if all of it went well.
func (in *inbound) copy() error {
	buffer := inboundBuffers.Get().(*[bufferSize]byte)
	defer inboundBuffers.Put(buffer)
	piece := buffer[:]
	if _, file := bytesLeft(os.Stdout); !file {
		piece = piece[:pipePiece]
	}
	for {
		n, err := in.conn.Read(piece)
		switch {
		case errors.Is(err, io.EOF):
			if err := in.endOutput(); err != nil {
				return err
			}
			return in.conn.SendReceipt()
		case errors.Is(err, os.ErrDeadlineExceeded):
			return in.endOutput()
		case err != nil:
			return err
		}
		if _, err := os.Stdout.Write(buffer[:n]); err != nil {
			return outputError(err)
		}
		in.bytes.Add(int64(n))
	}
}

// stop makes copy return once it has written out what it has read. Closing any
// sooner would tell the peer that those bytes had been dealt with.
func (in *inbound) stop() { _ = in.conn.SetReadDeadline(time.Now()) }

func (in *inbound) endOutput() error {
	if in.keepOutput {
		return nil
	}
	return outputError(closeStdout())
}
