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
		s.held = append(s.held, data[:ready]...)
		s.send()
	}
	s.held = append(s.held, data[ready:]...)
	if len(s.held) > maxHeld && s.spillHeld() != nil {
		s.send() // A line that may be broken is better than one lost.
	}
	if s.promptTimer != nil {
		s.promptTimer.Reset(promptDelay)
	} else if s.prompts {
		s.promptTimer = time.AfterFunc(promptDelay, s.flush)
	}
}

func (s *stream) labelled(data []byte) (result []byte) {
	for line := range bytes.Lines(data) {
		if !s.midLine {
			result = append(result, s.label...)
		}
		result, s.midLine = append(result, line...), line[len(line)-1] != '\n'
	}
	return result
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
