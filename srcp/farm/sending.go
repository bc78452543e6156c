package farm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"

	"github.com/srcp/srcp/internal/parallel/schedule"
)

// inPieces reports whether the coordinator takes a chunk's results as they come.
func (s *workerStream) inPieces() bool { return s.welcome.Latest >= piecesVersion }

// sendResults sends what the assignment has ready, and forgets the assignment once that is all.
// An error that wraps ErrUnfit ends the worker, and any other the stream.
func (s *workerStream) sendResults() error {
	if s.unsent = append(s.unsent, s.assignment.results.take()...); len(s.unsent) == 0 {
		return nil
	}
	results := s.unsent
	final := results[len(results)-1]
	if !s.inPieces() && !final.last {
		if totalSize(results) > MaxResult {
			s.assignment.drop()
		}
		return nil
	}
	defer s.discardUnsent()
	if final.last {
		s.assignment = nil
	}
	if errors.Is(final.err, ErrUnfit) {
		if s.inPieces() && len(results) > 1 {
			_ = s.sendPiece(results[:len(results)-1]) // The worker leaves in any case.
		}
		return final.err
	}
	if !s.inPieces() {
		return s.sendWhole(results)
	}
	// A failure goes by itself, as does a result that may fill a message.
	if len(results) > 1 && (final.err != nil || final.output.size > queueBytes) {
		if err := s.sendPiece(results[:len(results)-1]); err != nil {
			return err
		}
		results = results[len(results)-1:]
	}
	return s.sendPiece(results)
}

func (s *workerStream) discardUnsent() {
	for _, r := range s.unsent {
		r.output.close()
	}
	s.unsent = nil
}

func (s *workerStream) statusAfter(final *result) status {
	now, _ := s.monitor.status()
	if now.Finished = final.last; final.err != nil {
		now.Failure = cmp.Or(brief(final.err.Error()), "an error with no text")
	}
	if exit, ok := errors.AsType[exitCoder](final.err); ok {
		now.ExitCode = exit.ExitCode()
	}
	return now
}

// exitCoder is an error such as *exec.ExitError.
type exitCoder interface {
	error
	ExitCode() int
}

func (s *workerStream) sendPiece(results []*result) error {
	final := results[len(results)-1]
	now := s.statusAfter(final)
	if final.last {
		now.End = final.To
	}
	for i := 0; i < len(results) && s.eachItem && s.welcome.WantsTimes; i++ {
		now.Times = append(now.Times, results[i].timing)
	}
	if final.err != nil && (!s.eachItem || !s.welcome.KeepGoing || final.output.err != nil) {
		return send(s.link, now)
	}
	now.Size = len(bodyStart(results))
	var length [binary.MaxVarintLen64]byte
	for _, r := range results {
		now.Size += binary.PutUvarint(length[:], uint64(r.output.size)) + r.output.size
	}
	if err := errors.Join(s.link.encoder.Encode(&now), writeBody(s.link.writer, results)); err != nil {
		return err
	}
	return s.link.writer.Flush()
}

// sendWhole is for version 1 of the protocol, in which a chunk succeeds or fails as one.
func (s *workerStream) sendWhole(results []*result) error {
	now := s.statusAfter(results[len(results)-1])
	if totalSize(results) > MaxResult {
		now.Failure = tooLargeError(MaxResult).Error()
	}
	if now.Failure == "" {
		record := bytes.NewBuffer(make([]byte, recordHeaderSize))
		if err := writeBody(record, results); err != nil {
			return err
		}
		now.Record = record.Bytes()
		copy(now.Record, recordHeader(now.Record[recordHeaderSize:], nil))
	}
	return send(s.link, now)
}

func totalSize(results []*result) (size int) {
	for _, r := range results {
		size += r.output.size
	}
	return size
}

func bodyStart(results []*result) []byte {
	return encodeBodyStart(schedule.Range{From: results[0].From, To: results[len(results)-1].To}, len(results))
}

func writeBody(w io.Writer, results []*result) error {
	prefix := bodyStart(results)
	for _, r := range results {
		prefix = binary.AppendUvarint(prefix, uint64(r.output.size))
		if _, err := w.Write(prefix); err != nil {
			return err
		}
		if err := r.output.copyTo(w); err != nil {
			return err
		}
		prefix = prefix[:0]
	}
	return nil
}
