package srcp_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/srcp/srcp/srcp"
)

func keyFile(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

func TestKeyFiles(t *testing.T) {
	key := srcp.NewKey()
	text, other := key.Export(), srcp.NewKey().Export()
	for name, contents := range map[string]string{
		"bare": text, "newline": text + "\n", "CRLF": text + "\r\n", "spaces": " " + text + " \n\n",
		"UTF-8 mark":       "\ufeff" + text + "\r\n",
		"comments":         "# since May\n\n" + text + " # the first\n#" + other + "\n" + other + "\n",
		"old Mac":          "# keys\r" + text + "\r" + other + "\r",
		"two files joined": "\ufeff" + text + "\r\n\ufeff" + other + "\r\n",
		"UTF-16":           "\xff\xfe" + strings.Join(strings.Split(text+"\r\n", ""), "\x00") + "\x00",
	} {
		got, err := srcp.ReadKeyFile(keyFile(t, contents))
		if err != nil || !bytes.Equal(got, key) {
			t.Errorf("%s: got another key, or the error %v", name, err)
		}
	}
	wantEqual(t, "a second key the same", bytes.Equal(srcp.NewKey(), key), false)
}

func TestBadKeyFiles(t *testing.T) {
	text := srcp.NewKey().Export()
	digits := text[len(text)-64:]
	for contents, want := range map[string]string{
		"": "no key", "# " + text: "no key", digits: "not an SRCP key", "srcp-key-2:" + digits: "newer version",
		text[:len(text)-2]: "damaged", text + "00": "damaged", text + text: "damaged", text + "\n\n" + text[:40]: "line 3",
		strings.Repeat(text+"\n", srcp.MaxKeys+1): "more than 16",
	} {
		name := keyFile(t, contents)
		_, err := srcp.ReadKeyFile(name)
		wantText(t, fmt.Sprint(err), want)
		wantText(t, err.Error(), name)
		wantEqual(t, "the key quoted", strings.Contains(err.Error(), digits[:16]), false)
	}
	_, err := srcp.ReadKeyFile(filepath.Join(t.TempDir(), "missing"))
	wantError(t, err, fs.ErrNotExist)
	_, err = srcp.ReadKeyFile("/dev/zero")
	wantText(t, fmt.Sprint(err), "is longer than")
}

func TestKeysNeverPrint(t *testing.T) {
	// What is printed must not depend on the key.
	printed := func(key srcp.Key) string {
		var out bytes.Buffer
		config := srcp.Config{Key: key}
		for _, verb := range strings.Fields("%v %+v %#v %s %q %x %X %d") {
			fmt.Fprintf(&out, verb+verb+verb, key, config, &config)
		}
		must(t, json.NewEncoder(&out).Encode(config))
		for _, h := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
			var record slog.Record
			record.Add("key", key, "config", config)
			must(t, h.Handle(t.Context(), record))
		}
		return out.String()
	}
	first := printed(srcp.NewKey())
	wantText(t, first, "[srcp key]")
	wantEqual(t, "the output for no key", printed(nil), strings.ReplaceAll(first, "[srcp key]", "[no key]"))
	wantEqual(t, "the output", printed(srcp.NewKey()), first)
}

func TestAKeyHidesMessages(t *testing.T) {
	const secret = "attack at dawn"
	for _, key := range []srcp.Key{nil, srcp.NewKey()} {
		a, b := pair(t, srcp.Config{Key: key})
		var seen atomic.Bool
		r := newRelay(t, b.AddrPort())
		r.set(func(packet []byte, forward func([]byte)) {
			seen.CompareAndSwap(false, bytes.Contains(packet, []byte(secret)))
			forward(packet)
		})
		send(t, a, r.addr, secret)
		expect(t, b, secret)
		wantEqual(t, "readable on the wire", seen.Load(), key == nil)
	}
}

func FuzzParseKey(f *testing.F) {
	f.Add(srcp.NewKey().Export() + "\r\n")
	f.Add("srcp-key-2:00")
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := srcp.ParseKey(text); err == nil && !strings.EqualFold(key.Export(), strings.TrimSpace(text)) {
			t.Errorf("%q was read as %s", text, key.Export())
		}
	})
}

func FuzzParseKeys(f *testing.F) {
	f.Add("# keys\n" + srcp.NewKey().Export() + "\r\n" + srcp.NewKey().Export())
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := srcp.ParseKeys(text)
		if _, unusable := srcp.NewKeyRing(keys...); (err == nil) != (unusable == nil) {
			t.Fatalf("parsing gives %v, and using the keys %v", err, unusable)
		}
	})
}
