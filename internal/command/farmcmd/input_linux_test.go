package farmcmd

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/srcp/srcp/srcp/farm"
)

func TestLines(t *testing.T) {
	f := newFolder(t)
	clean := []string{"a", "", "é"}
	for text, want := range map[string][]string{
		"a\n\né\n":                          clean,
		"a\n\né":                            clean,
		"\ufeffa\r\n\r\né\r\n":              clean,
		"\xff\xfea\x00\n\x00\n\x00\xe9\x00": clean,
		"\xfe\xff\x00a\x00\n\x00\n\x00\xe9": clean,
		"\xe9 \x00\r\t\n":                   {"\xe9 \x00\r\t"},
		"\n":                                {""},
		"":                                  nil,
	} {
		f.write("input", text)
		input, err := readLines(filepath.Join(f.path, "input"), maxInputFile, farm.MaxInput)
		must(t, err)
		var got []string
		for i := range input.count() {
			got = append(got, string(input.item(i)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestInputLimits(t *testing.T) {
	f := newFolder(t)
	const maxFile, maxLine = 3 << 20, 1 << 20
	longest := strings.Repeat("x", maxLine)
	f.write("long", longest+"\r\n"+longest+"x")
	for name, want := range map[string]string{"/dev/zero": "more than 3 MiB", filepath.Join(f.path, "long"): "line 2 of"} {
		if _, err := readLines(name, maxFile, maxLine); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %q", name, err, want)
		}
	}
	f.serve("--input missing").exits(1).says("--input: open missing")
}

func TestInputStaysText(t *testing.T) {
	f := newFolder(t)
	text := "$(echo run >ran)\n`echo run >ran`; echo run >ran\n{from} {to}\n\x1b[2J\\n\xff\x00\n\n--help\n" + strings.Repeat("long", 1<<18)
	server := f.serve("--input - --quiet")
	server.Stdin = strings.NewReader(text)
	f.srcpfarm("work --jobs 0 --sysfs . --path udp " + server.address() + " -- cat").exits(0)
	equal(t, server.exits(0).stdout.String(), text+"\n")
	equal(t, server.stderr.String(), "srcpfarm: listening on "+server.address()+"\n")
	equal(t, f.read("ran"), "")
}
