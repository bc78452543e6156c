//go:build linux

package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"time"

	"github.com/srcp/srcp/srcp"
)

// link carries messages between two processes. The receiver knows each one's size.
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
	"srcp auto":       srcpContender{path: srcp.PathAuto},
	"srcp xdp":        srcpContender{path: srcp.PathXDP},
	"srcp udp":        srcpContender{path: srcp.PathUDP},
	"srcp daemon":     srcpContender{path: srcp.PathDaemon},
	"srcp auto key":   srcpContender{path: srcp.PathAuto, key: benchKey},
	"srcp xdp key":    srcpContender{path: srcp.PathXDP, key: benchKey},
	"srcp udp key":    srcpContender{path: srcp.PathUDP, key: benchKey},
	"srcp daemon key": srcpContender{path: srcp.PathDaemon, key: benchKey},
	withTLS:           srcpContender{path: srcp.PathAuto, tls: true},
	"srcp auto batch": srcpContender{path: srcp.PathAuto, batch: true},
	overConn:          connContender{},
	overUnix:          unixContender{},
	"tcp":             tcpContender{},
	"tcp cubic":       tcpContender{congestion: "cubic"},
	"tcp spinning":    tcpContender{spin: true},
	"tcp bufio":       tcpContender{buffered: true},
	"tls":             tcpContender{tls: true},
	"quic-go":         quicContender{},
	"kcp-go":          kcpContender{},
	"bare udp":        floor(openBareUDP),
	"bare xdp":        floor(openBareXDP),
}

// cpuFigure is the time that both ends spend, in the kernel and out, on each message.
const cpuFigure = "CPU µs each"

// serve keeps the link open until the client has ended, which the benchmark
// signals by closing our input.
func (j *job) serve(work func(*receiver) error) error {
	c, err := j.contender(j.Client.Addr())
	if err != nil {
		return err
	}
	accept, err := c.listen(j)
	if err != nil {
		return err
	}
	figures{}.print()
	l, err := accept()
	if err != nil {
		return err
	}
	r := newReceiver(l, j.Size)
	if err := work(r); err != nil {
		return err
	}
	f := r.cost()
	maps.Copy(f, r.findings)
	f.print()
	awaitStep()
	return l.Close()
}

// dial prints the figures that work returns, with the cost and the link's own.
func (j *job) dial(work func(*receiver) (figures, error)) error {
	c, err := j.contender(j.Server.Addr())
	if err != nil {
		return err
	}
	l, err := c.dial(j)
	if err != nil {
		return err
	}
	r := newReceiver(l, j.Size)
	f, err := work(r)
	if err == nil {
		maps.Copy(f, r.cost())
		if l, ok := l.(interface{ figures() figures }); ok {
			maps.Copy(f, l.figures())
		}
		f.print()
	}
	return errors.Join(err, l.Close())
}

func (j *job) contender(peer netip.Addr) (contender, error) {
	c := contenders[j.Contender]
	if c == nil {
		return nil, errors.New("there is no such contender")
	}
	return c, j.checkAlone(peer)
}

// checkAlone makes sure that a contender pays for no XDP program but its own.
func (j *job) checkAlone(peer netip.Addr) error {
	route, err := routeTo(peer)
	if err == nil && j.Alone && j.Daemon == "" && route.Link.HasXDP {
		return fmt.Errorf("%s already has an XDP program: stop its owner, which may be srcpd", route.Link.Name)
	}
	return err
}

// meter measures the processor time for each message, from a start to the end of the work.
type meter struct {
	cpuAtStart time.Duration
	// metered counts the messages since.
	metered uint64
	// cpuAtEnd is zero if the work ends with the last message.
	cpuAtEnd time.Duration
}

func (m *meter) startMeter() { m.cpuAtStart, m.metered = cpuTime(), 0 }

func (m *meter) stopMeter(messages uint64) { m.cpuAtEnd, m.metered = cpuTime(), messages }

func (m *meter) cost() figures {
	if m.cpuAtStart == 0 || m.metered == 0 {
		return figures{}
	}
	return figures{cpuFigure: microseconds(cmp.Or(m.cpuAtEnd, cpuTime())-m.cpuAtStart) / float64(m.metered)}
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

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

// streamBuffer spares a stream's receiver a system call for each small message.
// Reads of this size or more bypass it.
const streamBuffer = 64 << 10

func newStreamLink(stream io.ReadWriteCloser) streamLink {
	return streamLink{bufio.NewReaderSize(stream, streamBuffer), stream}
}

func (l streamLink) send(msg []byte) error {
	_, err := l.Write(msg)
	return err
}

func (l streamLink) receive(msg []byte) error {
	_, err := io.ReadFull(l.Reader, msg)
	return err
}
