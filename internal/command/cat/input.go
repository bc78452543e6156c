package cat

import (
	"errors"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/term"
)

// input is standard input, which the connections of a run read in turn.
type input struct {
	// terminal input may never end, whereas a file always does.
	terminal, file bool

	// rewind gives the next connection what the last one had of a file.
	rewind atomic.Bool

	// turn is full while some connection has the fields below.
	turn   chan struct{}
	buffer []byte
	// unsent is what was read for a connection that had gone by then.
	unsent []byte
	// given counts the bytes of the last connection's share.
	given int64
	// err is how standard input ended.
	err error
}

func newInput(empty bool) *input {
	in := &input{turn: make(chan struct{}, 1)}
	if empty {
		in.err = io.EOF
		return in
	}
	in.buffer = make([]byte, bufferSize)
	in.terminal = term.IsTerminal(int(os.Stdin.Fd()))
	_, in.file = bytesLeft(os.Stdin)
	return in
}

// feed copies to out. It returns nil when the input has ended or out was cut.
func (in *input) feed(out *outbound) error {
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-out.over:
		return nil
	}
	if in.rewind.Swap(false) && in.file {
		_, in.err = os.Stdin.Seek(-in.given-int64(len(in.unsent)), io.SeekCurrent)
		in.unsent = nil
	}
	for in.given = 0; ; {
		if len(in.unsent) > 0 {
			taken, err := out.write(in.unsent)
			if !taken {
				return nil
			}
			in.given += int64(len(in.unsent))
			if in.unsent = nil; err != nil {
				return err
			}
		}
		if errors.Is(in.err, io.EOF) {
			return nil
		}
		if in.err != nil {
			return inputError(in.err)
		}
		in.read()
	}
}

func (in *input) read() {
	var n int
	if in.terminal {
		n, in.err = readTerminal(in.buffer)
	} else {
		n, in.err = os.Stdin.Read(in.buffer)
	}
	in.unsent = in.buffer[:n]
}

// bytesLeft returns how much of f remains to be read, if it is a regular file.
func bytesLeft(f *os.File) (left int64, regular bool) {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	offset, err := f.Seek(0, io.SeekCurrent)
	return info.Size() - offset, err == nil
}
