package run

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// maxHeld is how much of an unfinished line stays in memory. The rest waits in a file:
	// making the other ranks wait for its end instead could deadlock the job.
	maxHeld = 256 << 10
	// promptDelay is the silence after which an unfinished line is taken for a prompt.
	promptDelay = 100 * time.Millisecond
	// redrawDelay is the longest that a line with a carriage return is held, since it is a progress bar.
	redrawDelay = 100 * time.Millisecond
)

// A stream gathers one rank's standard output or error into whole lines.
type stream struct {
	sink  *sink
	label string
	// direct holds nothing back, and prompts nothing for longer than promptDelay.
	direct, prompts bool

	mu      sync.Mutex
	midLine bool
	// The unfinished line is spilt bytes of spill, and then held.
	spill       *os.File
	spilt       int64
	held        []byte
	promptTimer *time.Timer
	// redrawn is set while the unfinished line has had a carriage return, and redrawing while a timer is to pass it on.
	redrawn, redrawing bool
	// returned is set if the last byte was a carriage return.
	returned bool
}

func (s *stream) add(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.label != "" {
		data = s.labelled(data)
	}
	ready := len(data)
	if !s.direct {
		ready = bytes.LastIndexByte(data, '\n') + 1
	}
	if ready > 0 {
		s.held, s.redrawn = append(s.held, data[:ready]...), false
		s.send()
	}
	s.held = append(s.held, data[ready:]...)
	if s.redrawn = s.redrawn || bytes.IndexByte(data[ready:], '\r') >= 0; s.redrawn && !s.redrawing {
		s.redrawing = true
		time.AfterFunc(redrawDelay, s.redraw)
	}
	if len(s.held) > maxHeld && s.spillHeld() != nil {
		s.send() // A line that may be broken is better than one lost.
	}
	if s.promptTimer != nil {
		s.promptTimer.Reset(promptDelay)
	} else if s.prompts {
		s.promptTimer = time.AfterFunc(promptDelay, s.flush)
	}
}

// labelled also puts the label back after a carriage return, where it would be written over.
func (s *stream) labelled(data []byte) (result []byte) {
	for _, b := range data {
		if !s.midLine || s.returned && b != '\n' && b != '\r' {
			result = append(result, s.label...)
		}
		result, s.midLine, s.returned = append(result, b), b != '\n', b == '\r'
	}
	return result
}

func (s *stream) redraw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.redrawing = false; s.redrawn && (s.spill != nil || len(s.held) > 0) {
		s.send()
	}
}

func (s *stream) spillHeld() (err error) {
	if s.spill == nil {
		if s.spill, err = os.CreateTemp("", "srcprun"); err != nil {
			return err
		}
		_ = os.Remove(s.spill.Name()) // Windows refuses while it is open, so send tries again.
	}
	if _, err := s.spill.Write(s.held); err != nil {
		return err
	}
	s.spilt, s.held = s.spilt+int64(len(s.held)), s.held[:0]
	return nil
}

// flush passes on an unfinished line.
func (s *stream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spill != nil || len(s.held) > 0 {
		s.send()
	}
}

func (s *stream) send() {
	if s.spill == nil {
		s.sink.send(s, bytes.NewReader(s.held))
	} else {
		s.sink.send(s, io.NewSectionReader(s.spill, 0, s.spilt), bytes.NewReader(s.held))
		_ = s.spill.Close()
		_ = os.Remove(s.spill.Name())
	}
	s.spill, s.spilt, s.held = nil, 0, s.held[:0]
}
