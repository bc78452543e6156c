package daemon_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// block is repeated to make a stream. Its length is prime, so that no piece can
// stand in for another.
var block = sync.OnceValue(func() []byte {
	b := make([]byte, 4_194_301)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// stream is both the source of a transfer and the check on its output.
type stream struct {
	// size may shrink while the transfer runs.
	size, read, written atomic.Int64
}

func (s *stream) Read(p []byte) (int, error) {
	at := s.read.Load()
	if at >= s.size.Load() {
		return 0, io.EOF
	}
	n := copy(p[:min(int64(len(p)), s.size.Load()-at)], block()[at%int64(len(block())):])
	s.read.Add(int64(n))
	return n, nil
}

func (s *stream) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		want := block()[s.written.Load()%int64(len(block())):]
		n := min(len(rest), len(want))
		if !bytes.Equal(rest[:n], want[:n]) {
			return 0, fmt.Errorf("the output differs after byte %d", s.written.Load())
		}
		rest = rest[n:]
		s.written.Add(int64(n))
	}
	return len(p), nil
}

// cat prepares srcpcat. It runs as nobody, unless it is to attach by itself.
func (n *node) cat(path srcp.Path, args ...string) (*exec.Cmd, *bytes.Buffer) {
	cmd := exec.Command(filepath.Join(folder, "srcpcat"), append([]string{"--stats", "--path", string(path)}, args...)...)
	stderr := new(bytes.Buffer)
	cmd.Env, cmd.Stderr = []string{"SRCP_DAEMON=" + n.config.Socket}, stderr
	if path != srcp.PathXDP {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd, stderr
}

func (n *node) awaitPort() {
	eventually(n.t, "the port is bound", func() bool { return n.run(fmt.Sprint("ss -Huln sport ", port)) != "" })
}

// transfer is two srcpcats, the first sending to the second.
type transfer struct {
	t *testing.T
	stream
	cats   [2]*exec.Cmd
	stderr [2]*bytes.Buffer
}

func startTransfer(from, to *node, paths [2]srcp.Path, host string, size int64, flags ...string) *transfer {
	x := &transfer{t: from.t}
	x.size.Store(size)
	x.cats[1], x.stderr[1] = to.cat(paths[1], append(flags, "-l", fmt.Sprint(port))...)
	x.cats[1].Stdout = &x.stream
	to.Start(x.cats[1])
	to.awaitPort()
	x.cats[0], x.stderr[0] = from.cat(paths[0], append(flags, host, fmt.Sprint(port))...)
	x.cats[0].Stdin = &x.stream
	from.Start(x.cats[0])
	return x
}

// advance waits until more has arrived than any buffer holds.
func (x *transfer) advance() {
	x.t.Helper()
	goal := x.written.Load() + 16<<20
	eventually(x.t, "the transfer goes on", func() bool { return x.written.Load() > goal })
}

// finish checks that both ends succeed and that the output is the input.
func (x *transfer) finish() (stats [2]srcp.Stats) {
	x.t.Helper()
	for i, cat := range x.cats {
		if err := errors.Join(cat.Wait(), json.Unmarshal(x.stderr[i].Bytes(), &stats[i])); err != nil {
			x.t.Fatalf("%v: %v\n%s", cat.Args, err, x.stderr[i])
		}
	}
	if x.written.Load() != x.read.Load() || x.read.Load() < x.size.Load() {
		x.t.Fatalf("%d bytes of %d arrived", x.written.Load(), x.read.Load())
	}
	return stats
}

var throughDaemons = [2]srcp.Path{srcp.PathDaemon, srcp.PathDaemon}

func TestNobodyPipesAGigabyteThroughTwoDaemons(t *testing.T) {
	a, b := servedPair(t)
	const size = 1e9
	// While a daemon waits for a core, the stream rightly moves to the socket, which is ten times as fast.
	const detourShare = 10
	for _, s := range startTransfer(a, b, throughDaemons, b.IP4.String(), size).finish() {
		if udp, all := s.UDP.PacketsSent+s.UDP.PacketsReceived, s.Daemon.PacketsSent+s.Daemon.PacketsReceived; udp > all/detourShare {
			t.Errorf("%d packets took the socket, and %d the daemon", udp, all)
		}
	}
	if stack := b.InOctets(); stack > size/detourShare {
		t.Errorf("%d bytes passed the receiver's stack", stack)
	}
	eventually(t, "the client has left", func() bool { return len(b.status().Clients) == 0 })
	if got := b.status().Totals.BytesReceived; got < size-size/detourShare {
		t.Errorf("the daemon counted %d bytes", got)
	}
}

func TestTransfers(t *testing.T) {
	key := filepath.Join(folder, "key")
	must(t, errors.Join(os.WriteFile(key, []byte(srcp.NewKey().Export()), 0o600), os.Chmod(key, 0o644)))
	for name, c := range map[string]struct {
		paths   [2]srcp.Path
		host    string
		options []testlan.Option
		flags   []string
	}{
		"to xdp":       {paths: [2]srcp.Path{srcp.PathDaemon, srcp.PathXDP}},
		"from xdp":     {paths: [2]srcp.Path{srcp.PathXDP, srcp.PathDaemon}},
		"to udp":       {paths: [2]srcp.Path{srcp.PathDaemon, srcp.PathUDP}},
		"from udp":     {paths: [2]srcp.Path{srcp.PathUDP, srcp.PathDaemon}, options: []testlan.Option{testlan.Wire()}},
		"IPv6":         {paths: throughDaemons, host: "fd77::2"},
		"link-local":   {paths: throughDaemons, host: "fe80::2%eth0"},
		"jumbo frames": {paths: throughDaemons, options: []testlan.Option{testlan.MTU(9000)}},
		"four queues":  {paths: throughDaemons, options: []testlan.Option{testlan.Queues(4)}},
		"with a key":   {paths: throughDaemons, flags: []string{"--key-file", key}},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, c.options...)
			for i, n := range []*node{a, b} {
				n.run(fmt.Sprintf("ip address add fe80::%d/64 dev eth0 nodad", i+1))
				if n.config.CPUs = []int{0, 0}; c.paths[i] == srcp.PathDaemon {
					n.serve()
				}
			}
			const size = 16 << 20
			for i, s := range startTransfer(a, b, c.paths, cmp.Or(c.host, b.IP4.String()), size, c.flags...).finish() {
				if moved := s.Daemon.BytesSent + s.Daemon.BytesReceived; s.Path != c.paths[i] || s.Path == srcp.PathDaemon && moved < size/2 {
					t.Errorf("end %d was on %s (%s), with %d bytes through the daemon", i, s.Path, s.Reason, moved)
				}
			}
		})
	}
}

func TestAutoFindsTheDaemon(t *testing.T) {
	a, b := servedPair(t)
	for _, s := range startTransfer(a, b, [2]srcp.Path{srcp.PathAuto, srcp.PathAuto}, b.IP4.String(), 16<<20).finish() {
		if s.Path != srcp.PathDaemon || !strings.HasSuffix(s.Reason, "with bulk through the socket") || s.Daemon.PacketsSent+s.Daemon.PacketsReceived == 0 {
			t.Errorf("the path was %s (%s), with %+v through the daemon", s.Path, s.Reason, s.Daemon)
		}
	}
}

func TestSixtyFourProcessesShareADaemon(t *testing.T) {
	a, b := servedPair(t)
	const clients, size = 64, 256 << 10
	t.Setenv("SRCP_DAEMON", b.config.Socket)
	var l *srcp.Listener
	var err error
	b.Do(func() { l, err = srcp.ListenStream(b.at().String(), srcp.Config{Path: srcp.PathDaemon}) })
	must(t, err)
	defer l.Close()

	// Each client is echoed a stream of its own length, once all are attached.
	var streams [clients]stream
	var cats [clients]*exec.Cmd
	var stderr [clients]*bytes.Buffer
	for i := range cats {
		streams[i].size.Store(int64(size + i))
		cats[i], stderr[i] = a.cat(srcp.PathDaemon, "-N", b.IP4.String(), fmt.Sprint(port))
		cats[i].Stdin, cats[i].Stdout = &streams[i], &streams[i]
		a.Start(cats[i])
	}
	eventually(t, "all are attached", func() bool { return len(a.status().Clients) == clients })
	for range clients {
		conn, err := l.Accept()
		must(t, err)
		go func() {
			defer conn.Close()
			c, _ := conn.(*srcp.Conn)
			if _, err := io.Copy(c, c); err == nil && errors.Join(c.CloseWrite(), c.SendReceipt()) == nil {
				_ = c.AwaitReceipt(t.Context()) // The client's exit status tells.
			}
		}()
	}
	for i, cat := range cats {
		var stats srcp.Stats
		if err := errors.Join(cat.Wait(), json.Unmarshal(stderr[i].Bytes(), &stats)); err != nil || streams[i].written.Load() != int64(size+i) {
			t.Fatalf("client %d got %d bytes: %v\n%s", i, streams[i].written.Load(), err, stderr[i])
		}
		if stats.Daemon.PacketsSent == 0 || stats.Daemon.PacketsReceived == 0 {
			t.Errorf("client %d moved %+v through the daemon: %s", i, stats.Daemon, stats.Reason)
		}
	}
}
