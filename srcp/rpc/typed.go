package rpc

import (
	"context"
	"encoding/json"
	"fmt"
)

// Codec turns values into messages and back. Unmarshal must not keep data.
type Codec interface {
	Marshal(value any) ([]byte, error)
	Unmarshal(data []byte, pointer any) error
}

// JSON is the Codec of a method that names none.
type JSON struct{}

// Marshal implements Codec.
func (JSON) Marshal(value any) ([]byte, error) { return json.Marshal(value) }

// Unmarshal implements Codec.
func (JSON) Unmarshal(data []byte, pointer any) error { return json.Unmarshal(data, pointer) }

func orJSON(c Codec) Codec {
	if c == nil {
		return JSON{}
	}
	return c
}

func decode[T any](c Codec, data []byte) (value T, err error) {
	if err = orJSON(c).Unmarshal(data, &value); err != nil {
		err = fmt.Errorf("decoding a message: %w", err)
	}
	return value, err
}

// Method gives a call's request and reply their types. Declare it once, for client and server.
type Method[Request, Reply any] struct {
	Name  string
	Codec Codec
}

// Handle is Server.Handle.
func (m Method[Request, Reply]) Handle(s *Server, handle func(context.Context, Request) (Reply, error)) {
	s.Handle(m.Name, m.Handler(handle))
}

// Handler returns handle as a handler of bytes, such as Server.HandleInline takes.
func (m Method[Request, Reply]) Handler(handle func(context.Context, Request) (Reply, error)) Handler {
	return func(ctx context.Context, data []byte) ([]byte, error) {
		request, err := decode[Request](m.Codec, data)
		if err != nil {
			return nil, err
		}
		reply, err := handle(ctx, request)
		if err != nil {
			return nil, err
		}
		return orJSON(m.Codec).Marshal(reply)
	}
}

// Call is Client.Call.
func (m Method[Request, Reply]) Call(ctx context.Context, c *Client, request Request) (reply Reply, err error) {
	data, err := orJSON(m.Codec).Marshal(request)
	if err != nil {
		return reply, &Error{m.Name, ErrNotRun, err}
	}
	if data, err = c.Call(ctx, m.Name, data, nil); err != nil {
		return reply, err
	}
	if reply, err = decode[Reply](m.Codec, data); err != nil {
		return reply, &Error{m.Name, ErrPerhapsRun, err}
	}
	return reply, nil
}

// StreamMethod is Method for a call with streams.
type StreamMethod[Request, Reply any] struct {
	Name  string
	Codec Codec
}

// Handle is Server.HandleStream.
func (m StreamMethod[Request, Reply]) Handle(s *Server, handle func(TypedStream[Reply, Request]) error) {
	s.HandleStream(m.Name, func(stream *Stream) error { return handle(TypedStream[Reply, Request]{stream, m.Codec}) })
}

// Open is Client.Open.
func (m StreamMethod[Request, Reply]) Open(ctx context.Context, c *Client) (TypedStream[Request, Reply], error) {
	stream, err := c.Open(ctx, m.Name)
	return TypedStream[Request, Reply]{stream, m.Codec}, err
}

// TypedStream is a Stream that sends Outs and receives Ins.
type TypedStream[Out, In any] struct {
	*Stream
	codec Codec
}

// Send is Stream.Send.
func (s TypedStream[Out, In]) Send(value Out) error { return s.encode(value, s.Stream.Send) }

// SendAndClose is Stream.SendAndClose.
func (s TypedStream[Out, In]) SendAndClose(value Out) error {
	return s.encode(value, s.Stream.SendAndClose)
}

func (s TypedStream[Out, In]) encode(value Out, send func([]byte) error) error {
	data, err := orJSON(s.codec).Marshal(value)
	if err != nil {
		return err
	}
	return send(data)
}

// Recv is Stream.Recv.
func (s TypedStream[Out, In]) Recv() (value In, err error) {
	data, err := s.Stream.Recv()
	if err != nil {
		return value, err
	}
	return decode[In](s.codec, data)
}
