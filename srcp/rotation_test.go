package srcp_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

func restsOn(stats func() srcp.Stats, key srcp.Key) func() bool {
	return func() bool { return stats().Peers[0].Key == key.Fingerprint() }
}

func TestAProgramSuppliesItsKeys(t *testing.T) {
	t.Parallel()
	old, next := srcp.NewKey(), srcp.NewKey()
	ring, err := srcp.NewKeyRing(old)
	must(t, err)
	l := listenStreamAt(t, "127.0.0.1:0", srcp.Config{Keys: ring})
	client, server := dial(t, l.Addr().String(), srcp.Config{Keys: ring}), accept(t, l)
	behind, _ := dial(t, l.Addr().String(), srcp.Config{Key: old}), accept(t, l)
	wantText(t, fmt.Sprint(ring.Set()), "0 keys")
	wantText(t, fmt.Sprint(ring.Set(next, next[:5])), "5 bytes")
	wantEqual(t, "the ring, printed", fmt.Sprintf("%#v", ring), "[srcp key ring]")

	must(t, ring.Set(next))
	exchange(t, client, server)
	wantEqual(t, "whether the session rests on the new key", restsOn(server.Stats, next)(), true)
	_, err = behind.Read(make([]byte, 1))
	wantError(t, err, srcp.ErrKey)
	awaitRefusal(t, l.Stats, srcp.RefusedKey, "has been removed")
}

// Kubernetes writes a new folder, and swaps a symbolic link above the file.
func TestAKeyFileIsFollowed(t *testing.T) {
	t.Parallel()
	dir, generation := t.TempDir(), 0
	publish := func(text string) {
		generation++
		folder := filepath.Join(dir, fmt.Sprint("..", generation))
		must(t, os.Mkdir(folder, 0o700))
		if text != "absent" {
			must(t, os.WriteFile(folder+"/key", []byte(text), 0o600))
		}
		must(t, os.Symlink(folder, dir+"/..next"))
		must(t, os.Rename(dir+"/..next", dir+"/..data"))
	}
	old, next := srcp.NewKey(), srcp.NewKey()
	publish(old.Export())
	must(t, os.Symlink("..data/key", dir+"/key"))
	var log testlan.Transcript
	config := srcp.Config{KeyFile: dir + "/key", Logger: slog.New(slog.NewTextHandler(&log, nil))}
	l := listenStreamAt(t, "127.0.0.1:0", config)
	client, server := dial(t, l.Addr().String(), config), accept(t, l)

	for text, want := range map[string]string{"absent": "no such file", "": "holds no key", next.Export() + "\n" + old.Export()[:30]: "line 2"} {
		publish(text)
		eventually(t, "a report of "+want, func() bool {
			return strings.Contains(l.Stats().FileError, want) && strings.Contains(log.String(), want)
		})
		exchange(t, dial(t, l.Addr().String(), config), accept(t, l))
		exchange(t, dial(t, l.Addr().String(), srcp.Config{Key: old}), accept(t, l))
	}
	_, err := srcp.Dial(patient(t), l.Addr().String(), srcp.Config{})
	wantError(t, err, srcp.ErrKey)

	publish("# new\n" + next.Export() + "\n")
	eventually(t, "the new key", restsOn(client.Stats, next))
	exchange(t, client, server)
	wantEqual(t, "the file's error", l.Stats().FileError, "")
}

func TestRefusalsAreCountedAndLoggedAtABoundedRate(t *testing.T) {
	t.Parallel()
	const strangers = 40
	var log testlan.Transcript
	l := listenStreamAt(t, "127.0.0.1:0", srcp.Config{Key: srcp.NewKey(), Logger: slog.New(slog.NewTextHandler(&log, nil))})
	var dials []call
	for range strangers {
		dials = append(dials, begin(func() error { return srcp.Probe(patient(t), l.Addr().String(), srcp.Config{}) }))
	}
	for _, d := range dials {
		wantError(t, <-d, srcp.ErrKey)
	}
	eventually(t, "a line", func() bool { return strings.Contains(log.String(), "cause=key") })
	stats := l.Stats()
	if len(stats.Refused) != 1 || stats.Refused[0].Host != l.AddrPort().Addr() || stats.Refused[0].Count != strangers || stats.Refusals[srcp.RefusedKey] != strangers {
		t.Errorf("the refusals are %v and %+v", stats.Refusals, stats.Refused)
	}
	wantEqual(t, "the lines", strings.Count(log.String(), "refused a peer"), 1)
}
