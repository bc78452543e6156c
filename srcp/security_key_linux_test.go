//go:build linux && !srcp_portable

package srcp_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/srcp/srcp/internal/command/cat"
	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

const securitySecret = "attack at dawn; "

func init() {
	roles["srcpcat"] = func(arguments string) (string, error) {
		os.Exit(cat.Main(strings.Split(arguments, "\n")))
		return "", nil
	}
}

func securityShows(seen []securityDatagram, text []byte) bool {
	return slices.ContainsFunc(seen, func(d securityDatagram) bool { return bytes.Contains(d.payload, text) })
}

// The cases without a key show that the tap would see the text.
func TestOnlyAKeyHidesThePayloadOnTheWire(t *testing.T) {
	t.Parallel()
	faultEach(t, slices.Concat(faultPlain, faultKeyed), func(t *testing.T, c faultCase) {
		lan := c.lan(t, 2)
		tap := newSecurityTap(t, lan)
		k := c.talk(t, lan.Hosts, srcp.Config{})
		k.onItsPath()
		k.finish()
		seen := tap.all()
		for _, serial := range []int{0, k.a.sent - len(faultSizes) - 1} { // The first and last lone messages.
			wantEqual(t, "the text on the wire", securityShows(seen, faultMessage(serial, 16)), c.key == nil)
		}
		wantEqual(t, "the key on the wire", securityShows(seen, faultKey), false)
		for _, d := range seen {
			wantEqual(t, "a packet's keyed bit", d.header().Keyed, c.key != nil)
		}
	})
}

// securityMismatches holds the sender's key and the receiver's.
var securityMismatches = map[string][2]srcp.Key{
	"wrong": {srcp.NewKey(), faultKey}, "missing": {nil, faultKey}, "unexpected": {faultKey, nil},
}

func securityEachMismatch(t *testing.T, test func(t *testing.T, sender, receiver faultCase)) {
	faultEach(t, []string{"wrong", "missing", "unexpected"}, func(t *testing.T, name string) {
		faultEach(t, allPaths, func(t *testing.T, path srcp.Path) {
			keys := securityMismatches[name]
			test(t, faultCase{path: path, key: keys[0]}, faultCase{path: path, key: keys[1]})
		})
	})
}

func TestMismatchedKeysDeliverNothingOnTheWire(t *testing.T) {
	t.Parallel()
	securityEachMismatch(t, func(t *testing.T, sender, receiver faultCase) {
		lan := sender.lan(t, 2)
		tap := newSecurityTap(t, lan)
		a, b := sender.end(t, lan.Hosts[0], srcp.Config{}), receiver.end(t, lan.Hosts[1], srcp.Config{Events: true})
		// A second try must not fall back to plain text either.
		for range 2 {
			send(t, a.Endpoint, b.addr, securitySecret)
			wantPeerError(t, a.Flush(patient(t)), srcp.ErrKey, b.addr, 1)
		}
		expectNothing(t, b.Endpoint)
		sent := tap.sentBy(a.addr)
		wantPositive(t, "packets seen", len(sent))
		for _, d := range sent {
			wantEqual(t, "a packet's type", d.header().Type, wire.TypeOpen)
			wantEqual(t, "a packet's keyed bit", d.header().Keyed, sender.key != nil)
		}
	})
}

// securityCat is srcpcat with all its diagnostics on.
type securityCat struct {
	*exec.Cmd
	out, log string
}

func (c faultCase) srcpcat(t *testing.T, h *testlan.Host, input string, arguments ...string) securityCat {
	t.Helper()
	arguments = append(arguments, "-v", "--stats", "--path", string(c.path))
	if c.key != nil {
		arguments = append(arguments, "--key-file", keyFile(t, c.key.Export()))
	}
	out, err := os.Create(t.TempDir() + "/out")
	must(t, err)
	defer out.Close()
	log, err := os.Create(t.TempDir() + "/log")
	must(t, err)
	defer log.Close()
	cmd := newChild("srcpcat", strings.Join(arguments, "\n"), "SRCP_LOG=debug").Cmd
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), out, log
	h.Start(cmd)
	return securityCat{cmd, out.Name(), log.Name()}
}

func securityRead(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	must(t, err)
	return string(text)
}

func securityWantNoKey(t *testing.T, text string, keys ...srcp.Key) {
	t.Helper()
	for _, key := range keys {
		if key == nil {
			continue
		}
		part := []byte(key[:9]) // A whole number of base64's groups.
		for _, form := range []string{
			string(part), hex.EncodeToString(part), base64.StdEncoding.EncodeToString(part), strings.Trim(fmt.Sprintf("%d", part), "[]"),
		} {
			if strings.Contains(text, form) {
				t.Errorf("a key shows in %q", text)
			}
		}
	}
}

func TestSrcpcatWithMismatchedKeysOnTheWire(t *testing.T) {
	t.Parallel()
	securityEachMismatch(t, func(t *testing.T, sender, receiver faultCase) {
		a, b := testlan.Pair(t)
		port := fmt.Sprint(lanPort)
		listener := receiver.srcpcat(t, b, "reply", "-l", port)
		eventually(t, "srcpcat listens", func() bool { return strings.Contains(securityRead(t, listener.log), "listening") })

		stranger := sender.srcpcat(t, a, securitySecret, b.IP4.String(), port)
		wantText(t, fmt.Sprint(begin(stranger.Wait).result(t)), "exit status 1")
		wantText(t, securityRead(t, stranger.log), "give both ends the same --key-file")
		wantEqual(t, "the stranger's output", securityRead(t, stranger.out), "")

		member := receiver.srcpcat(t, a, "welcome", b.IP4.String(), port)
		must(t, begin(member.Wait).result(t))
		must(t, begin(listener.Wait).result(t))
		wantEqual(t, "the listener's output", securityRead(t, listener.out), "welcome")
		wantText(t, securityRead(t, member.log), "level=INFO")
		for _, process := range []securityCat{listener, stranger, member} {
			securityWantNoKey(t, securityRead(t, process.log), sender.key, receiver.key)
		}
	})
}

func TestReplaysOnTheWireDeliverNothing(t *testing.T) {
	t.Parallel()
	faultEach(t, faultKeyed, func(t *testing.T, c faultCase) {
		lan := c.lan(t, 3)
		tap, forger := newSecurityTap(t, lan), newSecurityForger(t, lan.Hosts[2])
		k := c.talk(t, lan.Hosts, srcp.Config{})
		k.onItsPath()
		recorded := tap.sentBy(k.a.addr)
		wantEqual(t, "the first packet recorded", recorded[0].header().Type, wire.TypeOpen)
		replay := func(to *faultEnd, dropped func(srcp.Drops) uint64) {
			before := dropped(to.Stats().Drops)
			for _, d := range recorded {
				forger.send(d.from, d.to, d.payload)
			}
			eventually(t, "the replays are dropped", func() bool { return dropped(to.Stats().Drops) >= before+faultEnough })
			expectNothing(t, to.Endpoint)
		}

		replay(k.b, func(d srcp.Drops) uint64 { return d.Duplicate })
		k.round()
		stats, err := json.Marshal(k.b.Stats())
		must(t, err)
		securityWantNoKey(t, fmt.Sprintf("%s %+v", stats, k.b.Stats()), c.key)
		k.finish()

		// A successor has never seen the opening, and answers it.
		successor := c.end(t, lan.Hosts[1], srcp.Config{Events: true})
		replay(successor, func(d srcp.Drops) uint64 { return d.Stray })
		wantPositive(t, "answers", successor.Stats().UDP.PacketsSent)
		wantEqual(t, "the number of peers", len(successor.Stats().Peers), 0)
	})
}

// The forger sees the traffic. Without a key, that is enough, which shows that the forgeries are sound.
func TestForgedBadNewsEndsOnlyASessionWithoutAKey(t *testing.T) {
	t.Parallel()
	const longestGrace = time.Second
	faultEach(t, []string{"reset", "ICMP"}, func(t *testing.T, news string) {
		faultEach(t, slices.Concat(faultPlain, faultKeyed), func(t *testing.T, c faultCase) {
			lan := c.lan(t, 3)
			tap, forger := newSecurityTap(t, lan), newSecurityForger(t, lan.Hosts[2])
			k := c.talk(t, lan.Hosts, srcp.Config{})
			k.onItsPath()
			must(t, k.a.Flush(patient(t)))
			forge := func() {
				sent := tap.sentBy(k.a.addr)
				last := sent[len(sent)-1]
				if news == "ICMP" {
					forger.portClosed(last)
					return
				}
				for _, keyed := range []bool{false, true} {
					reset := wire.Header{Type: wire.TypeReset, ViaKernel: true, Keyed: keyed, Session: last.header().Session}
					forger.send(last.to, last.from, securityPacket(reset, nil))
				}
			}
			if c.key == nil {
				forge()
				awaitNoPeers(t, k.a.Endpoint)
				wantPeerError(t, k.a.SendTo(nil, k.b.addr), srcp.ErrReset, k.b.addr, 0)
				return
			}
			for start := time.Now(); time.Since(start) < 2*longestGrace; time.Sleep(moment) {
				forge()
			}
			time.Sleep(longestGrace + moment)
			k.onItsPath()
			k.finish()
		})
	})
}
