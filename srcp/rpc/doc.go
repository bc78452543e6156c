// Package rpc makes calls over SRCP: a request and its reply, or a stream of messages each way.
// It needs no generated code.
//
// A Server has handlers by name, which work on bytes. Method and StreamMethod give them types.
// A Client is safe for any number of goroutines, and reconnects by itself.
//
// A call runs at most once. Every error from one matches exactly one of ErrHandler, ErrNotRun
// and ErrPerhapsRun. docs/calls.md is the manual, and docs/call-protocol.md has the protocol.
package rpc
