package farmcmd

import (
	"errors"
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
		input, err := openItems(filepath.Join(f.path, "input"), false)
		must(t, err)
		var job farm.Job
		must(t, errors.Join(input.attach(&job), input.file.Close()))
		var got []string
		for i := range job.Items {
			got = append(got, string(job.Input(i)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestInputLimits(t *testing.T) {
	f := newFolder(t)
	const maxLine = 1 << 20
	longest := strings.Repeat("x", maxLine)
	f.write("long", longest+"\r\n"+longest+"x")
	for name, want := range map[string]string{"/dev/zero": "line 1 of", filepath.Join(f.path, "long"): "line 2 of"} {
		input, err := openItems(name, false)
		must(t, err)
		for input.maxItem = maxLine; err == nil; {
			_, err = input.next()
		}
		must(t, input.file.Close())
		if !strings.Contains(fmt.Sprint(err), want) {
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
