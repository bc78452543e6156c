//go:build linux && !srcp_portable

package srcp_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
)

func init() {
	// A listener that reads one byte of a stream, for "transport address".
	roles["read-one"] = func(arguments string) (string, error) {
		tr, address, _ := strings.Cut(arguments, " ")
		l, err := transport(tr).tryListen(address)
		if err != nil {
			return "", err
		}
		go func() {
			for c, err := l.Accept(); err == nil; c, err = l.Accept() {
				if readOne(c) == nil {
					_ = put(c, "!")
				}
				defer c.Close()
			}
		}()
		return l.Addr().String(), nil
	}
	roles["shut-down"] = serveAndShutDown
}

const responseSize = 2 << 20

// serveAndShutDown is a role, for "transport scheme moment". It answers one request, shuts
// down and exits. The moment is "during" the handler, or "after" it.
func serveAndShutDown(arguments string) (string, error) {
	words := strings.Fields(arguments)
	var l net.Listener
	l, err := transport(words[0]).tryListen(lanWildcard)
	if err != nil {
		return "", err
	}
	if words[1] == "https" {
		_, config := testTLS()
		l = tls.NewListener(l, config)
	}
	written := make(chan struct{})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(responseSize))
		_, _ = w.Write(noise(responseSize))
		if close(written); words[2] == "during" {
			time.Sleep(moment)
		}
	})}
	go func() { _ = server.Serve(l) }()
	go func() {
		if <-written; words[2] == "after" {
			time.Sleep(moment)
		}
		_ = server.Shutdown(context.Background())
		os.Exit(0)
	}()
	return "ready", nil
}

// TestHabitsOnLinux has the habits that need ICMP, a shared port or the test LAN.
func TestHabitsOnLinux(t *testing.T) { testHabits(t, linuxHabits) }

var linuxHabits = map[string]habit{
	"refused": func(t *testing.T, tr transport) {
		l := tr.listen(t, loopback)
		must(t, l.Close())
		_, err := tr.tryDial(patient(t), l.Addr().String())
		wantEqual(t, "the addresses", fmt.Sprint(wantOp(t, err, "dial", syscall.ECONNREFUSED)), "<nil> "+l.Addr().String())
	},
	"unreachable": func(t *testing.T, tr transport) {
		a, _ := testlan.Pair(t)
		a.Run("ip", "route", "add", "unreachable", "10.99.0.0/24")
		a.Run("ip", "route", "add", "throw", "10.98.0.0/24")
		for address, want := range map[string]error{"10.98.0.1:7000": syscall.ENETUNREACH, "10.99.0.1:7000": syscall.EHOSTUNREACH} {
			var err error
			a.Do(func() { _, err = tr.tryDial(patient(t), address) })
			wantOp(t, err, "dial", want)
		}
	},
	"a request that a killed server had read is reset, not refused": func(t *testing.T, tr transport) {
		server := newChild("read-one", string(tr)+" "+loopback).start(t)
		c := tr.dial(t, server.line)
		// TCP sends a reset only if some of it is unread.
		must(t, errors.Join(put(c, "pay 100"), readOne(c)))
		server.kill()
		err := readOne(c)
		wantStreamOp(t, c, err, "read", syscall.ECONNRESET)
		wantEqual(t, "whether it is refused", errors.Is(err, syscall.ECONNREFUSED), false)
		must(t, c.Close())
	},
	"an idle stream notices a killed peer": func(t *testing.T, tr transport) {
		server := newChild("read-one", string(tr)+" "+loopback).start(t)
		c := tr.dial(t, server.line)
		must(t, errors.Join(put(c, "x"), readOne(c)))
		server.kill()
		// Half of Config.KeepAlive. The simulator holds it to 2 s.
		must(t, c.SetReadDeadline(time.Now().Add(5*time.Second)))
		if err := readOne(c); !errors.Is(err, io.EOF) {
			wantError(t, err, syscall.ECONNRESET)
		}
	},
	"successors bind while old streams carry on": func(t *testing.T, tr transport) {
		a, _ := testlan.Pair(t)
		for _, hosts := range [][]string{{"", "", ""}, {"127.0.0.1", "127.0.0.1", ""}, {"[::1]", "", "[::1]"}} {
			var ends [][2]stream
			for i, host := range hosts {
				a.Do(func() {
					l := tr.listen(t, host+":7000")
					_, err := tr.tryListen(host + ":7000")
					wantOp(t, err, "listen", syscall.EADDRINUSE)
					for _, to := range []string{"127.0.0.1", "[::1]"} {
						if host == "" || host == to {
							ends = append(ends, [2]stream{tr.dial(t, to+":7000"), acceptStream(t, l)})
						}
					}
					for _, e := range ends {
						pass(t, e[0], e[1], fmt.Sprint("request ", i))
						pass(t, e[1], e[0], string(noise(50_000)))
					}
					must(t, l.Close())
				})
			}
			for _, e := range ends {
				must(t, e[1].Close())
				wantRest(t, e[0], "")
			}
		}
	},
	"another process succeeds a listener whose stream is draining": func(t *testing.T, tr transport) {
		l := tr.listen(t, loopback)
		client, server := tr.connect(t, l)
		address, data := l.Addr().String(), string(noise(1<<20))
		wantText(t, newChild("read-one", string(tr)+" "+address).start(t).line, "address already in use")
		closing := begin(func() error { return errors.Join(put(server, data), server.Close()) })
		must(t, l.Close())
		wantEqual(t, "the successor's address", newChild("read-one", string(tr)+" "+address).start(t).line, address)
		fresh := tr.dial(t, address)
		must(t, errors.Join(put(fresh, "x"), readOne(fresh)))
		wantRest(t, client, data)
		must(t, closing.result(t))
	},
	"write, close and exit delivers despite loss": func(t *testing.T, tr transport) {
		lan := testlan.Bridged(t, 2, testlan.Wire())
		a, b := lan.Hosts[0], lan.Hosts[1]
		var l net.Listener
		b.Do(func() { l = tr.listen(t, lanWildcard) })
		lan.Lose(map[transport]int{"tcp": 10, "srcp": 100}[tr]) // TCP would take minutes at 10%.
		for i := range 30 {
			size := []int{0, 5, 200_000}[i%3]
			c := newChild("write-close-exit", fmt.Sprint(tr, " ", at(b.IP4), " ", size), "SRCP_PATH=udp")
			a.Start(c.Cmd)
			wantRest(t, acceptStream(t, l), string(noise(size)))
			must(t, c.Wait())
		}
	},
	"a response outlives Shutdown and exit": func(t *testing.T, tr transport) {
		for _, arguments := range []string{"http during", "http after", "https during", "https after"} {
			t.Run(arguments, func(t *testing.T) {
				t.Setenv("SRCP_PATH", "udp")
				lan := testlan.Bridged(t, 2)
				a, b := lan.Hosts[0], lan.Hosts[1]
				lan.Bottleneck(a, "20mbit", "256kb")
				newChild("shut-down", string(tr)+" "+arguments).startWith(t, b.Start)
				var c net.Conn
				a.Do(func() { c = tr.dial(t, at(b.IP4).String()) })
				if config, _ := testTLS(); strings.HasPrefix(arguments, "https") {
					c = tls.Client(c, config)
				}
				must(t, put(c, "GET / HTTP/1.1\r\nHost: server\r\n\r\n"))
				response, err := http.ReadResponse(bufio.NewReader(c), nil)
				must(t, err)
				defer response.Body.Close()
				_, err = io.CopyN(io.Discard, response.Body, responseSize)
				must(t, err)
			})
		}
	},
	"HTTP shuts down with idle streams to dead hosts":  func(t *testing.T, tr transport) { shutDownAmongTheDead(t, tr, false) },
	"HTTPS shuts down with idle streams to dead hosts": func(t *testing.T, tr transport) { shutDownAmongTheDead(t, tr, true) },
}

func shutDownAmongTheDead(t *testing.T, tr transport, secure bool) {
	const streams = 1000
	t.Setenv("SRCP_PATH", "udp")
	lan := testlan.Bridged(t, 2)
	a, b := lan.Hosts[0], lan.Hosts[1]
	var l net.Listener
	b.Do(func() { l = tr.listen(t, lanWildcard) })
	clientConfig, serverConfig := testTLS()
	if secure {
		l = tls.NewListener(l, serverConfig)
	}
	var idle atomic.Int32
	server := &http.Server{Handler: http.NotFoundHandler(), ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			idle.Add(1)
		}
	}}
	serving := begin(func() error { return server.Serve(l) })
	a.Do(func() {
		for range streams {
			c := net.Conn(tr.dial(t, at(b.IP4).String()))
			if secure {
				c = tls.Client(c, clientConfig)
			}
			must(t, errors.Join(put(c, "GET / HTTP/1.1\r\nHost: server\r\n\r\n"), readOne(c)))
		}
	})
	eventually(t, "all are idle", func() bool { return idle.Load() == streams })
	lan.Cut()
	defer lan.Heal()
	start := time.Now()
	must(t, begin(func() error { return server.Shutdown(context.Background()) }).result(t))
	t.Log("Shutdown took", time.Since(start))
	wantError(t, serving.result(t), http.ErrServerClosed)
}
