//go:build linux && !srcp_portable

package srcp_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

func TestHostProcessRestartsAtOnce(t *testing.T) {
	t.Parallel()
	for _, keyed := range []bool{false, true} {
		t.Run(fmt.Sprint("keyed ", keyed), func(t *testing.T) {
			hostEach(t, hostFastPaths, func(t *testing.T, config srcp.Config) {
				env := []string{"SRCP_PATH=" + string(config.Path)}
				if keyed {
					config.Key = srcp.NewKey()
					name := filepath.Join(t.TempDir(), "key")
					must(t, os.WriteFile(name, []byte(config.Key.Export()), 0o600))
					env = append(env, "SRCP_KEY_FILE="+name)
				}
				a, b := testlan.Pair(t)
				to := at(b.IP4)
				// With an address, the successor attaches as it starts.
				peer := newChild("echo", to.String(), env...).startWith(t, b.Start)
				client := listenOn(t, a, ":0", config)
				awaitXDP(t, client, to)
				peer.kill()
				wantEqual(t, "a program after the crash", b.XDPAttached(), false)
				newChild("echo", to.String(), env...).startWith(t, b.Start)
				eventually(t, "the successor attaches", b.XDPAttached)

				err := client.SendTo([]byte("lost"), to)
				if err == nil {
					err = client.Flush(patient(t))
				}
				// A ping may have found the port closed in between.
				if _, ok := errors.AsType[*srcp.PeerError](err); !ok || !errors.Is(err, srcp.ErrReset) {
					t.Fatalf("got %v, want a PeerError for the restart", err)
				}
				awaitXDP(t, client, to)
				eventually(t, "the successor's kernel sees under a tenth of the requests", func() bool {
					before := b.InOctets()
					roundTrips(t, client, to, 1000, 1000, 1000, 1000)
					return b.InOctets()-before < 400
				})
				must(t, client.Close())
			})
		})
	}
}

func TestHostDialPassesASilentAddress(t *testing.T) {
	t.Parallel()
	lan := testlan.Bridged(t, 3)
	a, silent, b := lan.Hosts[0], lan.Hosts[1], lan.Hosts[2]
	hostRun(silent, "nft add table ip t { chain c { type filter hook input priority 0; udp dport 7000 drop; }; }")
	l := listenStreamOn(t, b, srcp.Config{})
	hosts := filepath.Join(t.TempDir(), "hosts")
	must(t, os.WriteFile(hosts, fmt.Appendf(nil, "%v twice.test\n%v twice.test\n", silent.IP4, b.IP4), 0o600))
	self, err := os.Executable()
	must(t, err)

	// The names are mounted in a namespace that only the child has.
	peer := newChild("dial", "", "GODEBUG=netdns=go")
	wrapped := exec.Command("sh", "-c", `mount --bind "$1" /etc/hosts && exec "$2" twice.test:7000`, "sh", hosts, self)
	peer.Path, peer.Args = wrapped.Path, wrapped.Args
	peer.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	peer.startWith(t, a.Start)
	wantEqual(t, "the dialler", accept(t, l).RemoteAddr().String(), fmt.Sprint(a.IP4, ":", peer.addr(t).Port()))
	wantText(t, hostRun(a, "ip neighbour"), silent.MAC.String())
}
