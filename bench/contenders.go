//go:build linux

package main

import (
	"errors"
	"io"
	"os"

	"github.com/srcp/srcp/srcp"
)

// link carries messages of one size between two processes.
type link interface {
	send(msg []byte) error
	// receive fills all of msg.
	receive(msg []byte) error
	io.Closer
}

// contender is a transport. listen must be ready for a client when it returns;
// accept then waits for one.
type contender interface {
	listen(j *job) (accept func() (link, error), err error)
	dial(j *job) (link, error)
}

// benchKey protects nothing: it only turns encryption on.
var benchKey = srcp.Key("a fixed key, for benchmarks only")

var contenders = map[string]contender{
	"srcp auto":     srcpContender{Path: srcp.PathAuto},
	"srcp xdp":      srcpContender{Path: srcp.PathXDP},
	"srcp udp":      srcpContender{Path: srcp.PathUDP},
	"srcp auto key": srcpContender{Path: srcp.PathAuto, Key: benchKey},
	"srcp daemon":   srcpContender{Path: srcp.PathDaemon},
	"tcp":           tcpContender{},
	"tcp cubic":     tcpContender{congestion: "cubic"},
	"tcp spinning":  tcpContender{spin: true},
	"quic-go":       quicContender{},
	"bare udp":      floor(openBareUDP),
	"bare xdp":      floor(openBareXDP),
}

// serve keeps the link open until the client has ended, which the benchmark
// signals by closing our input.
func (j *job) serve(work func(*receiver) error) error {
	accept, err := contenders[j.Contender].listen(j)
	if err != nil {
		return err
	}
	figures{}.print()
	l, err := accept()
	if err != nil {
		return err
	}
	if err := work(newReceiver(l, j.Size)); err != nil {
		return err
	}
	awaitStep()
	return l.Close()
}

func (j *job) dial(work func(*receiver) error) error {
	l, err := contenders[j.Contender].dial(j)
	if err != nil {
		return err
	}
	return errors.Join(work(newReceiver(l, j.Size)), l.Close())
}

// awaitStep waits for process.proceed, and reports false after process.wait.
func awaitStep() bool {
	_, err := os.Stdin.Read(make([]byte, 1))
	return err == nil
}

// streamLink is a link over a stream, with one write for each message.
type streamLink struct {
	io.Reader
	io.WriteCloser
}

func (l streamLink) send(msg []byte) error {
	_, err := l.Write(msg)
	return err
}

func (l streamLink) receive(msg []byte) error {
	_, err := io.ReadFull(l.Reader, msg)
	return err
}

// readBuffer spares a stream's receiver a system call for each small message.
// Reads of this size or more bypass it.
const readBuffer = 32 << 10
