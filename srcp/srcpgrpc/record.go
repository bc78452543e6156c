package srcpgrpc

import (
	"encoding/binary"
	"io"
	"strings"
	"sync"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
)

// Each message of package rpc holds one or more records: a kind, a size and a body.
// docs/call-protocol.md describes them.
type kind uint8

const (
	kindStart kind = iota + 1
	kindHeader
	kindMessage
	kindTrailer
	kindStatus
)

const (
	version    = 1
	recordHead = 5
	// maxMetadata is the most for a header, a trailer or a status.
	maxMetadata = 256 << 10
)

var errMalformed = status.Error(codes.Internal, "srcpgrpc: the peer does not speak this protocol, or this version of it")

// buffer is records that are yet to be sent.
type buffer struct{ bytes []byte }

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func newBuffer() *buffer {
	b, _ := buffers.Get().(*buffer)
	b.bytes = b.bytes[:0]
	return b
}

func (b *buffer) free() { buffers.Put(b) }

// begin returns where the record's body starts, for end.
func (b *buffer) begin(k kind) (start int) {
	b.bytes = append(b.bytes, byte(k), 0, 0, 0, 0)
	return len(b.bytes)
}

// end takes the record back if its body is above limit.
func (b *buffer) end(start, limit int, what string) error {
	size := len(b.bytes) - start
	if size > limit {
		b.bytes = b.bytes[:start-recordHead]
		return status.Errorf(codes.ResourceExhausted, "trying to send %s larger than max (%d vs. %d)", what, size, limit)
	}
	binary.BigEndian.PutUint32(b.bytes[start-4:], uint32(size))
	return nil
}

// addStart says whether the client wants all of the reply in one message.
func (b *buffer) addStart(together bool) {
	b.bytes = append(b.bytes, byte(kindStart), 0, 0, 0, 2, version, byte(protowire.EncodeBool(together)))
}

func (b *buffer) addMetadata(k kind, md metadata.MD) error {
	start := b.begin(k)
	for key, values := range md {
		for _, value := range values {
			b.bytes = protowire.AppendString(protowire.AppendString(b.bytes, strings.ToLower(key)), value)
		}
	}
	return b.end(start, maxMetadata, "metadata")
}

// parseMetadata makes no map for the many calls that have none.
func parseMetadata(body []byte) (metadata.MD, error) {
	if len(body) == 0 {
		return nil, nil
	}
	md := metadata.MD{}
	for len(body) > 0 {
		key, keySize := protowire.ConsumeString(body)
		value, valueSize := protowire.ConsumeString(body[max(keySize, 0):])
		if keySize < 0 || valueSize < 0 || len(body) > maxMetadata {
			return nil, errMalformed
		}
		md[key], body = append(md[key], value), body[keySize+valueSize:]
	}
	return md, nil
}

func protoOf(value any) (proto.Message, error) {
	switch m := value.(type) {
	case proto.Message:
		return m, nil
	case protoadapt.MessageV1:
		return protoadapt.MessageV2Of(m), nil
	}
	return nil, status.Errorf(codes.Internal, "srcpgrpc carries only protocol buffers, and not a %T", value)
}

// addMessage returns its size.
func (b *buffer) addMessage(value any, limit int) (int, error) {
	m, err := protoOf(value)
	if err != nil {
		return 0, err
	}
	before := b.bytes
	start := b.begin(kindMessage)
	if b.bytes, err = (proto.MarshalOptions{}).MarshalAppend(b.bytes, m); err != nil {
		b.bytes = before
		return 0, status.Errorf(codes.Internal, "grpc: error while marshaling: %v", err)
	}
	return len(b.bytes) - start, b.end(start, limit, "message")
}

func parseMessage(body []byte, value any, limit int) error {
	if len(body) > limit {
		return status.Errorf(codes.ResourceExhausted, "grpc: received message larger than max (%d vs. %d)", len(body), limit)
	}
	m, err := protoOf(value)
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(body, m); err != nil {
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return nil
}

// addStatus sends the code alone, with a note, if the rest is too large.
func (b *buffer) addStatus(st *status.Status) {
	p := st.Proto()
	if p.Message = strings.ToValidUTF8(p.GetMessage(), "\uFFFD"); proto.Size(p) > maxMetadata {
		p = &spb.Status{Code: p.GetCode(), Message: "the status was too large to send"}
	}
	start := b.begin(kindStatus)
	body, err := proto.Marshal(p)
	if err != nil {
		body, _ = proto.Marshal(&spb.Status{Code: p.GetCode(), Message: p.GetMessage()}) // Only a detail can fail.
	}
	b.bytes = append(b.bytes, body...)
	_ = b.end(start, maxMetadata, "a status") // Its size has been checked.
}

func parseStatus(body []byte) error {
	p := new(spb.Status)
	if proto.Unmarshal(body, p) != nil || p.GetCode() == int32(codes.OK) {
		return errMalformed
	}
	return status.ErrorProto(p)
}

// source is where a reader gets more records.
type source interface{ Recv() ([]byte, error) }

// reader takes records from a source, or from rest alone if that is nil.
type reader struct {
	source source
	rest   []byte
}

// peek returns the kind of the next record, or io.EOF.
func (r *reader) peek() (k kind, err error) {
	for len(r.rest) == 0 {
		if r.source == nil {
			return 0, io.EOF
		}
		if r.rest, err = r.source.Recv(); err != nil {
			return 0, err
		}
	}
	if len(r.rest) < recordHead || uint64(binary.BigEndian.Uint32(r.rest[1:])) > uint64(len(r.rest)-recordHead) {
		return 0, errMalformed
	}
	return kind(r.rest[0]), nil
}

// take returns the body of the record that peek found. It is valid until the next peek.
func (r *reader) take() (body []byte) {
	end := recordHead + int(binary.BigEndian.Uint32(r.rest[1:]))
	body, r.rest = r.rest[recordHead:end], r.rest[end:]
	return body
}
