package cat_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
)

func TestCommandsRunAtOnce(t *testing.T) {
	t.Parallel()
	l, address := process{}.listen(t, "-k", "--exec", `echo "$SRCP_PEER_HOST <$*>"; tr a-z A-Z`)
	stdin, feed := pipe(t)
	waiting := process{stdin: stdin}.start(t, address)
	waiting.out.await(t, "127.0.0.1")
	process{stdin: strings.NewReader("$(id); x")}.start(t, address).succeeds().wrote("127.0.0.1 <>\n$(ID); X")
	put(t, feed, "late")
	must(t, feed.Close())
	waiting.succeeds().wrote("127.0.0.1 <>\nLATE")
	l.signal(syscall.SIGTERM)
	l.succeeds()
}

func TestACommandsFailureReachesThePeer(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{
		"no-such-program": "could not run", "echo half; kill -9 $$": "was killed", "exec <&-; sleep 60": "did not read everything",
		"echo half; exit 3": "exit status 3", "exit 255": "exit status 255",
	} {
		l, address := process{}.listen(t, "--exec", command)
		stdin := silent(t)
		if strings.Contains(want, "read") {
			stdin = endless(t)
		}
		process{stdin: stdin}.start(t, address).exits(1, patience).log.await(t, want)
		l.exits(1, patience)
	}
}

func TestACommandNeverTakesACutStreamForWhole(t *testing.T) {
	t.Parallel()
	whole := filepath.Join(t.TempDir(), "whole")
	l, address := process{}.listen(t, "--exec", "cat && touch "+whole)
	stdin, feed := pipe(t)
	client := process{stdin: stdin}.start(t, address)
	put(t, feed, "half")
	client.out.await(t, "half")
	client.signal(syscall.SIGINT)
	l.exits(1, patience)
	if _, err := os.Stat(whole); err == nil {
		t.Error("the command went on")
	}
}

func TestUnprotectedServicesStayOnLoopback(t *testing.T) {
	t.Parallel()
	host, _ := testlan.Pair(t)
	key, files := fileOf(t, srcp.NewKey().Export()).Name(), testpki.NewAuthority("test").Files(t, "server")
	for flags, open := range map[string]bool{
		"-l --exec cat 0": false, "-l --to-tcp localhost:1 0": false, "-l --exec cat 0.0.0.0 0": true, "-l --exec cat 0 --key-file " + key: true,
		"-l --exec cat 0 " + strings.Join(files.Flags(), " "): true, "-l --exec cat 0 " + strings.Join(files.Flags()[:4], " "): false,
		"--from-tcp 0 localhost 1 --key-file " + key: false, "--from-tcp 0.0.0.0:0 localhost 1": true,
	} {
		address := process{host: host}.start(t, strings.Fields("-v --path udp "+flags)...).address()
		if strings.HasPrefix(address, "127.0.0.1:") == open {
			t.Errorf("%s listens on %s", flags, address)
		}
	}
}

// forwarders returns the TCP address of a pair that leads to server.
func forwarders(t *testing.T, server string) (address string, far *process) {
	far, between := process{}.listen(t, "--to-tcp", server)
	return process{}.start(t, "-v", "--from-tcp", "0", between).address(), far
}

func dialTCP(t *testing.T, address string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	must(t, err)
	return limited(t, conn)
}

func limited(t *testing.T, conn net.Conn) *net.TCPConn {
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	tcp, _ := conn.(*net.TCPConn)
	return tcp
}

func TestForwardersPassOnEndsAndResets(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	address, far := forwarders(t, l.Addr().String())
	connect := func() [2]*net.TCPConn {
		client := dialTCP(t, address)
		server, err := l.Accept()
		must(t, err)
		return [2]*net.TCPConn{client, limited(t, server)}
	}
	wantRest := func(from *net.TCPConn, want string, cause error) {
		t.Helper()
		if got, err := io.ReadAll(from); string(got) != want || !errors.Is(err, cause) {
			t.Errorf("read %d bytes and %v, want %d and %v", len(got), err, len(want), cause)
		}
	}
	for first := range 2 {
		ends, text := connect(), random(300_000)
		for _, from := range []int{first, 1 - first} {
			writer := ends[from]
			go func() {
				_, _ = io.WriteString(writer, text)
				_ = writer.CloseWrite()
			}()
			wantRest(ends[1-from], text, nil)
		}
		ends = connect()
		put(t, ends[first], "x")
		_, err := ends[1-first].Read(make([]byte, 1))
		must(t, errors.Join(err, ends[first].SetLinger(0), ends[first].Close()))
		wantRest(ends[1-first], "", syscall.ECONNRESET)
	}

	ends := connect()
	must(t, l.Close())
	// The reset may come before the dial has returned.
	if refused, err := net.Dial("tcp", address); err == nil {
		wantRest(limited(t, refused), "", syscall.ECONNRESET)
	}
	far.log.await(t, "connection refused")
	far.signal(syscall.SIGKILL)
	wantRest(ends[0], "", syscall.ECONNRESET)
}

func runOn(t *testing.T, host *testlan.Host, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	var output capture
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, patience
	host.Start(cmd)
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v: %v: %s", cmd.Args, err, &output)
	}
	return output.String()
}

func TestRedisThroughForwardersUnderLoss(t *testing.T) {
	t.Parallel()
	lan, key := testlan.Bridged(t, 2), fileOf(t, srcp.NewKey().Export()).Name()
	client, server := lan.Hosts[0], lan.Hosts[1]
	var log capture
	redis := exec.Command("redis-server", "--bind", "127.0.0.1", "--save", "", "--dir", t.TempDir())
	redis.Stdout = &log
	server.Start(redis)
	log.await(t, "Ready to accept")
	process{host: server}.start(t, "-lv", "--key-file", key, "--to-tcp", "localhost:6379", "7379").address()
	process{host: client}.start(t, "-v", "--key-file", key, "--from-tcp", "6379", server.IP4.String(), "7379").address()
	lan.Lose(10)
	runOn(t, client, "redis-benchmark", "-q", "-c", "50", "-n", "3000", "incr", "count")
	if count := runOn(t, client, "redis-cli", "get", "count"); count != "3000\n" || lan.Affected() == 0 {
		t.Errorf("the count is %q, and %d frames were lost", count, lan.Affected())
	}
}

func TestSSHAndRsync(t *testing.T) {
	t.Parallel()
	client, server := testlan.Pair(t)
	dir, key := t.TempDir(), fileOf(t, srcp.NewKey().Export()).Name()
	for _, name := range []string{"host", "user"} {
		must(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, name)).Run())
	}
	// sshd insists on a folder in /run, which this makes in a mount namespace of its own.
	sshd := fmt.Sprintf(`exec unshare -m sh -c 'mount -t tmpfs none /run && mkdir /run/sshd && exec /usr/sbin/sshd -i -f /dev/null -E %s/log `+
		`-h %[1]s/host -o AuthorizedKeysFile=%[1]s/user.pub -o StrictModes=no -o UsePAM=yes -o PermitUserRC=no'`, dir)
	settings := fileOf(t, fmt.Sprintf("ProxyCommand %s --key-file %s %%h %%p\nIdentityFile %s/user\nIdentityAgent none\nUserKnownHostsFile /dev/null\n"+
		"StrictHostKeyChecking no\nLogLevel error\nBatchMode yes\n", binary, key, dir)).Name()
	listen := func(flags, port string) *process {
		l := process{host: server}.start(t, flags, "--key-file", key, "--exec", sshd, port)
		l.address()
		return l
	}

	l := listen("-lv", "7021")
	if said := runOn(t, client, "ssh", "-F", settings, "-p", "7021", server.IP4.String(), "echo hello"); !strings.HasSuffix(said, "hello\n") || strings.Contains(said, "srcpcat") {
		t.Errorf("the login said %q", said)
	}
	l.succeeds()

	listen("-lkv", "7022")
	text := random(2 << 20)
	source := fileOf(t, text).Name()
	var copies sync.WaitGroup
	for i := range 3 {
		copies.Go(func() {
			copied := filepath.Join(dir, fmt.Sprint("copy", i))
			runOn(t, client, "rsync", "-e", "ssh -p 7022 -F "+settings, source, server.IP4.String()+":"+copied)
			if got, err := os.ReadFile(copied); string(got) != text {
				t.Errorf("the copy has %d bytes: %v", len(got), err)
			}
		})
	}
	copies.Wait()
}

// A hangup that also kills the writer of a pipeline must not make its cut stream look whole.
func TestAHangupStillFailsAPipeline(t *testing.T) {
	t.Parallel()
	l, address := process{stdin: silent(t)}.listen(t, "-q", "-1")
	stdin, feed := pipe(t)
	client := process{stdin: stdin, wrapper: defaultSignals}.start(t, address)
	put(t, feed, "half")
	l.out.await(t, "half")
	must(t, feed.Close())
	client.signal(syscall.SIGHUP)
	client.fails("SIGHUP")
}

func TestMessages(t *testing.T) {
	t.Parallel()
	ep, err := srcp.Listen("127.0.0.1:0", srcp.Config{})
	must(t, err)
	defer ep.Close()
	go func() {
		_ = ep.Serve(t.Context(), func(m srcp.Message) []byte { return fmt.Appendf(nil, "%d", len(m.Data)) })
	}()
	address := ep.AddrPort().String()
	stdin, feed := pipe(t)
	client := process{stdin: stdin}.start(t, "--messages", "-q", "0", address)
	put(t, feed, "one\r\n\n"+strings.Repeat("x", 200_000)+"\n")
	client.out.await(t, "200000\n")
	must(t, feed.Close())
	client.succeeds().wrote("3\n0\n200000\n")
	process{}.start(t, address).fails("give --messages")

	l, address := process{stdin: strings.NewReader("reply")}.listen(t, "--messages")
	stdin, feed = pipe(t)
	client = process{stdin: stdin}.start(t, "--messages", address)
	put(t, feed, "first\nlast")
	client.out.await(t, "reply\n")
	must(t, feed.Close())
	client.succeeds()
	l.succeeds().wrote("first\nlast\n")
	process{}.start(t, "--messages", address).fails("refused")
}
