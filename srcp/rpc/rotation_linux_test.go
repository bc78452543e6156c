package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

// followTime is twice what a program needs to take up a change to a file.
const followTime = 2 * time.Second

// cluster is three hosts, each of which calls the next and streams to it without a pause.
type cluster struct {
	t         *testing.T
	lan       *testlan.LAN
	listeners []*srcp.Listener
	// rounds counts each loop's turns.
	rounds  []*atomic.Int64
	running sync.WaitGroup
	ctx     context.Context
}

func startCluster(t *testing.T, lan *testlan.LAN, configs []srcp.Config) *cluster {
	ctx, stop := context.WithCancel(t.Context())
	c := &cluster{t: t, lan: lan, ctx: ctx}
	for i, host := range lan.Hosts {
		host.Do(func() {
			serveAt(t, ":7000", rpc.ServerConfig{Network: configs[i]}).Handle("who", func(ctx context.Context, _ []byte) ([]byte, error) {
				return []byte(srcp.Identity(rpc.TLS(ctx))), nil
			})
			l, err := srcp.ListenStream(":7001", configs[i])
			must(t, err)
			t.Cleanup(func() { _ = l.Close() })
			c.listeners = append(c.listeners, l)
		})
	}
	for i, host := range lan.Hosts {
		next := (i + 1) % len(lan.Hosts)
		host.Do(func() { c.connect(host, lan.Hosts[next], c.listeners[next], configs[i]) })
	}
	t.Cleanup(func() { stop(); c.running.Wait() })
	return c
}

func (c *cluster) connect(from, to *testlan.Host, l *srcp.Listener, config srcp.Config) {
	client := dial(c.t, fmt.Sprint(to.IP4, ":7000"), rpc.ClientConfig{Network: config, RetryFor: -1})
	c.loop(func() error {
		name, err := client.Call(context.Background(), "who", nil, nil)
		if err == nil && config.CAFile != "" && string(name) != from.IP4.String() {
			err = fmt.Errorf("the handler took %v for %q", from.IP4, name)
		}
		return err
	})
	writer, err := srcp.Dial(c.ctx, fmt.Sprint(to.IP4, ":7001"), config)
	must(c.t, err)
	reader, err := l.AcceptConn(c.ctx)
	must(c.t, err)
	c.t.Cleanup(func() { _, _ = writer.Close(), reader.Close() })
	sent, got := noise(20_000), make([]byte, 20_000)
	c.loop(func() error {
		if _, err := writer.Write(sent); err != nil {
			return err
		}
		if _, err := io.ReadFull(reader, got); err != nil || bytes.Equal(got, sent) {
			return err
		}
		return io.ErrUnexpectedEOF
	})
}

func (c *cluster) loop(turn func() error) {
	rounds := new(atomic.Int64)
	c.rounds = append(c.rounds, rounds)
	c.running.Go(func() {
		for ; c.ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if err := turn(); err != nil {
				c.t.Error(err)
				return
			}
			rounds.Add(1)
		}
	})
}

// step changes one host after another, and then waits until all have followed and every loop has turned.
func (c *cluster) step(change func(host int)) {
	for host := range c.lan.Hosts {
		change(host)
		time.Sleep(followTime / 8)
	}
	time.Sleep(followTime)
	for _, rounds := range c.rounds {
		for before, limit := rounds.Load(), patient(c.t); rounds.Load() == before; time.Sleep(time.Millisecond) {
			must(c.t, limit.Err())
		}
	}
}

func (c *cluster) wantRefused(config srcp.Config, cause error) {
	c.lan.Hosts[1].Do(func() {
		wantError(c.t, call(patient(c.t), dial(c.t, fmt.Sprint(c.lan.Hosts[0].IP4, ":7000"), rpc.ClientConfig{Network: config}), "who"), rpc.ErrNotRun, cause)
	})
}

func TestRotatingTheKeyFailsNoCall(t *testing.T) {
	t.Parallel()
	lan, old, next := testlan.Bridged(t, 3), srcp.NewKey(), srcp.NewKey()
	lan.Lose(10)
	configs := make([]srcp.Config, len(lan.Hosts))
	holding := func(keys ...srcp.Key) func(int) {
		return func(host int) {
			var text []byte
			for _, key := range keys {
				text = fmt.Appendln(text, key.Export())
			}
			must(t, os.WriteFile(configs[host].KeyFile, text, 0o600))
		}
	}
	for host := range configs {
		configs[host].KeyFile = filepath.Join(t.TempDir(), "key")
		holding(old)(host)
	}
	c := startCluster(t, lan, configs)
	c.step(holding(old, next))
	c.step(holding(next, old))
	c.step(holding(next))
	for _, l := range c.listeners {
		if peers := l.Stats().Peers; len(peers) != 1 || peers[0].Key != next.Fingerprint() {
			t.Errorf("the sessions are %+v", peers)
		}
	}
	c.wantRefused(srcp.Config{Key: old}, srcp.ErrKey)
}

func TestRotatingTheAuthorityFailsNoCall(t *testing.T) {
	t.Parallel()
	lan, old, next := testlan.Bridged(t, 3), testpki.NewAuthority("old"), testpki.NewAuthority("next")
	lan.Lose(10)
	var files []testpki.Files
	var configs []srcp.Config
	for _, host := range append(slices.Clone(lan.Hosts), lan.Hosts[1]) {
		f := old.Files(t, host.IP4.String())
		files, configs = append(files, f), append(configs, srcp.Config{CertFile: f.Cert, CertKeyFile: f.Key, CAFile: f.CA})
	}
	c := startCluster(t, lan, configs)
	// The fourth set trusts both, but never gets a new certificate.
	files[3].Trust(old, next)
	var behind *srcp.Conn
	var err error
	lan.Hosts[1].Do(func() { behind, err = srcp.Dial(c.ctx, fmt.Sprint(lan.Hosts[0].IP4, ":7001"), configs[3]) })
	must(t, err)
	defer behind.Close()

	c.step(func(host int) { files[host].Trust(old, next) })
	c.step(func(host int) { files[host].Show(next.Issue(testpki.Later, lan.Hosts[host].IP4.String())) })
	c.step(func(host int) { files[host].Trust(next) })
	must(t, behind.SetReadDeadline(time.Now().Add(patience)))
	if _, err := behind.Read(make([]byte, 1)); !errors.Is(err, srcp.ErrTLS) {
		t.Errorf("the old authority's stream gives %v", err)
	}
	c.wantRefused(configs[3], srcp.ErrTLS)
}
