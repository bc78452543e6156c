package srcp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/srcp"
)

// roleVariable makes the test binary play one of the roles instead of testing.
const roleVariable = "SRCP_TEST_ROLE"

// roles take an address. Each prints one line, and lives until its input ends.
var roles = map[string]func(address string) (line string, err error){
	// An endpoint that returns every message.
	"echo": func(address string) (string, error) {
		ep, err := srcp.Listen(address, srcp.Config{})
		if err != nil {
			return "", err
		}
		go echo(ep)
		return ep.AddrPort().String(), nil
	},
	// A listener whose streams return every byte.
	"stream echo": func(address string) (string, error) {
		l, err := srcp.ListenStream(address, srcp.Config{})
		if err != nil {
			return "", err
		}
		go func() {
			for c, err := l.Accept(); err == nil; c, err = l.Accept() {
				go func(c net.Conn) {
					defer c.Close()
					_, _ = io.Copy(c, c)
				}(c)
			}
		}()
		return l.Addr().String(), nil
	},
	// An endpoint that keeps a session with an echo busy.
	"chat": func(address string) (string, error) {
		ep, err := srcp.Listen(loopback, srcp.Config{})
		go func() {
			for buf := make([]byte, 1); err == nil && ep.SendTo(buf, netip.MustParseAddrPort(address)) == nil; time.Sleep(20 * time.Millisecond) {
				_, _, _ = ep.RecvFrom(buf)
			}
		}()
		return "chatting", err
	},
	// A listener that accepts nothing.
	"listen": func(address string) (string, error) {
		l, err := srcp.ListenStream(address, srcp.Config{})
		if err != nil {
			return "", err
		}
		return l.Addr().String(), nil
	},
	// A stream that writes a word and no end.
	"dial": func(address string) (string, error) {
		c, err := srcp.Dial(context.Background(), address, srcp.Config{})
		if err != nil {
			return "", err
		}
		if _, err := io.WriteString(c, "partial"); err != nil {
			return "", err
		}
		return c.LocalAddr().String(), c.Flush(context.Background())
	},
	"write-close-exit": writeCloseExit,
	// An endpoint that sends a word, and prints its path.
	"send": func(address string) (string, error) {
		ep, err := srcp.Listen(":0", srcp.Config{})
		if err != nil {
			return "", err
		}
		if err := ep.SendTo([]byte("hello"), netip.MustParseAddrPort(address)); err != nil {
			return "", err
		}
		err = ep.Flush(context.Background())
		for err == nil && !settled(ep.Stats()) {
			time.Sleep(time.Millisecond)
		}
		return fmt.Sprintf("%s: %s", ep.Stats().Path, ep.Stats().Reason), err
	},
}

func runChild(role string, args []string) (status int) {
	line, err := roles[role](args[0])
	if err != nil {
		fmt.Println("error:", err)
		return 1
	}
	fmt.Println(line)
	_, _ = io.Copy(io.Discard, os.Stdin)
	return 0
}

// child is a process that plays a role.
type child struct {
	*exec.Cmd
	// line is what it printed.
	line string
}

// newChild prepares a child, whose Cmd may be changed before it starts.
func newChild(role, address string, env ...string) *child {
	cmd := exec.Command("/proc/self/exe", address)
	cmd.Env = append(append(os.Environ(), roleVariable+"="+role), env...)
	cmd.Stderr = os.Stderr
	return &child{Cmd: cmd}
}

func (c *child) start(t testing.TB) *child {
	t.Helper()
	return c.startWith(t, func(cmd *exec.Cmd) { must(t, cmd.Start()) })
}

func (c *child) startWith(t testing.TB, start func(*exec.Cmd)) *child {
	t.Helper()
	_, err := c.StdinPipe()
	must(t, err)
	output, err := c.StdoutPipe()
	must(t, err)
	start(c.Cmd)
	t.Cleanup(c.kill)
	must(t, begin(func() (err error) {
		c.line, err = bufio.NewReader(output).ReadString('\n')
		return err
	}).result(t))
	c.line = strings.TrimSpace(c.line)
	return c
}

func (c *child) addr(t testing.TB) netip.AddrPort {
	t.Helper()
	addr, err := netip.ParseAddrPort(c.line)
	must(t, err)
	return addr
}

func (c *child) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}
