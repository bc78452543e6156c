package farmcmd

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestPlan(t *testing.T) {
	f := newFolder(t)
	for flags, want := range map[string]string{
		"gss --items 1000 --workers 4":             "250 188 141 106 79 59 45 33 25 19 14 11 8 6 4 3 3 2 1 1 1 1",
		"fac2 --items 1000 --workers 4":            "125 125 125 125 63 63 63 63 31 31 31 31 16 16 16 16 8 8 8 8 4 4 4 4 2 2 2 2 1 1 1 1",
		"tss --items 1000 --workers 4":             "125 117 109 101 93 85 77 69 61 53 45 37 28",
		"alpha --items 1000 --speeds 4,2,1,1":      "400 200 100 100 50 38 28 21 16 12 9 7 5 4 3 2 2 1 1 1",
		"gss --items 0100 --workers 2 --chunk 020": "50 25 20 5",
		"chss --items 0 --workers 2 --speeds 1,2":  "",
	} {
		equal(t, f.srcpfarm("plan --schedule "+flags).exits(0).stdout.String(), want+"\n")
	}
}

func TestWrongCalls(t *testing.T) {
	f := newFolder(t)
	const serve = "serve --listen 127.0.0.1:0 "
	f.write("empty", "")
	for call, want := range map[string]string{
		"":                                        "start with run, serve, work or plan",
		"sow":                                     `"sow" is not`,
		"plan --workers 2":                        "--items",
		"plan --items 9":                          "--workers",
		"plan --items 9 --workers 4097":           "from 1 to 4096",
		"plan --items 9 --workers 3 --speeds 1":   "one speed for each",
		"plan --items 9 --speeds 1,NaN":           `"NaN" is not`,
		"plan --items 9 --speeds 0":               `"0" is not`,
		"plan --items 9 --speeds 1e300":           `"1e300" is not`,
		"plan --items 9 --schedule best":          "chss",
		serve:                                     "either --items or --input",
		serve + "--items 1 --input empty":         "either --items or --input",
		serve + "--items 1 --key-file=":           "name of a file",
		serve + "--items 1 --listen 7200":         ":PORT",
		serve + "--items 1 extra":                 `"extra"`,
		serve + "--input empty --journal ./empty": "names the input",
		"run":                                      "the command to run",
		"run --items 1 -0 -- true":                 "-0 is for input",
		"run --timeout soon -- true":               "such as 30s",
		"run --jobs 1 --workers 2 -- true":         "--listen",
		"run --joblog j --journal ./j -- true":     "names the journal",
		"run --input empty --joblog empty -- true": "names the input",
		serve + "--items 1 --no-key --key-file k":  "contradicts",
		"work 127.0.0.1 true":                      "then --",
		"work 127.0.0.1 --":                        "then --",
		"work 127.0.0.1:http -- true":              "HOST:PORT",
		"work 127.0.0.1 --wait -1s -- true":        "negative",
		"work 127.0.0.1 --path air -- true":        "udp",
	} {
		p := f.srcpfarm(call).exits(2)
		p.says(regexp.QuoteMeta(want))
		equal(t, p.stdout.String(), "")
	}
}

func TestJournalIsNotTheOutput(t *testing.T) {
	f := newFolder(t)
	out, err := os.Create(filepath.Join(f.path, "out"))
	must(t, err)
	defer out.Close()
	server := f.serve("--items 1 --journal out")
	server.Stdout = out
	server.exits(2).says("to which the output goes")
	equal(t, f.read("out"), "")
}

func TestHelpNamesEveryFlag(t *testing.T) {
	f := newFolder(t)
	for name, command := range map[string]subcommand{"run": &runner{}, "serve": &server{}, "work": &worker{}, "plan": &planner{}} {
		help, flags := f.srcpfarm(name+" --help").exits(0).stdout.String(), newFlagSet()
		command.declare(flags)
		flags.VisitAll(func(flag *pflag.Flag) {
			if !strings.Contains(help, "--"+flag.Name+" ") {
				t.Errorf("the help of %s lacks --%s", name, flag.Name)
			}
		})
	}
	equal(t, strings.Fields(f.srcpfarm("--version").exits(0).stdout.String())[0], "srcpfarm")
}

func TestCoordinatorAddress(t *testing.T) {
	for text, want := range map[string]string{
		"head": "head:7200", "head:9": "head:9", "::1": "[::1]:7200", "[::1]": "[::1]:7200", "[::1]:9": "[::1]:9",
		"": "", "7200": "", ":7200": "", "head:": "", "head:0": "", "head:65536": "",
	} {
		if got, err := coordinatorAddress(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q and %v, want %q", text, got, err, want)
		}
	}
}
