package run

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/test/testpki"
	"github.com/srcp/srcp/srcp"
)

func TestWrongCalls(t *testing.T) {
	for args, want := range map[string]string{
		"":                                 "number of ranks",
		"true -n 2":                        "number of ranks",
		"-n 2":                             "name a program",
		"-n 0 true":                        "from 1 to 4096",
		"-n 4097 true":                     "from 1 to 4096",
		"-n true":                          `-n is "true"`,
		"-n 2 --hosts a true":              "--hosts",
		"-n 2 --key-file= true":            "needs the name",
		"--topology ring:3 --dot true":     "needs --dry-run",
		"--topology cube:3 true":           "cube",
		"--topology mesh:2x2 -n 3 true":    "3",
		"--topology graph:absent true":     "absent",
		"--topology graph:/dev/stdin true": "not a regular file",
	} {
		t.Run(args, func(t *testing.T) {
			p := srcprun(t, strings.Fields(args)...)
			p.Stdin = strings.NewReader("0 1\n")
			contains(t, &p.exits(2).stderr, want)
			equal(t, strings.Count(p.stderr.String(), "\n"), 1)
			equal(t, p.stdout.String(), "")
		})
	}
}

func TestCallsThatPrint(t *testing.T) {
	for args, want := range map[string]string{
		"--help":                                helpText + "\n",
		"--topology mesh:2x2 --dry-run":         "0: 1 2\n1: 0 3\n2: 0 3\n3: 1 2\n",
		"--topology ring:0 -n 2 --dry-run nope": "0: 1\n1: 0\n",
		"--topology mesh:1 --dry-run":           "0:\n",
		"--topology graph:/dev/stdin --dry-run": "0: 1\n1: 0 2\n2: 1\n",
		"-n 2 --dry-run":                        "0:\n1:\n",
		"-np 1 echo -np 3 --help -- --label":    "-np 3 --help -- --label\n",
		"-n2 -- echo hello":                     "hello\nhello\n",
	} {
		t.Run(args, func(t *testing.T) {
			p := srcprun(t, strings.Fields(args)...)
			p.Stdin = strings.NewReader("0 1\n1 2\n")
			equal(t, p.exits(0).stdout.String(), want)
			equal(t, p.stderr.String(), "")
		})
	}
	contains(t, &srcprun(t, "--version").exits(0).stdout, "srcprun ")
	contains(t, &srcprun(t, "--topology", "ring:3", "--dry-run", "--dot").exits(0).stdout, "0 -- 1")
}

func TestEnvironmentReplacesWhatIsInherited(t *testing.T) {
	p := srcprun(t, "--topology", "graph:edges", "sh", "-c",
		`echo $SRCP_RANK $SRCP_SIZE ${SRCP_SERVER%:*} $SRCP_SERVED $SRCP_TOPOLOGY $OTHER; echo $SRCP_JOB >&2`)
	p.file("edges", "0 1\n", 0o644)
	p.setenv("SRCP_RANK=7", "SRCP_SIZE=8", "SRCP_SERVER=old", "SRCP_JOB=old", "SRCP_SERVED=", "SRCP_TOPOLOGY=ring:8", "OTHER=kept")
	shared := " 2 127.0.0.1 1 graph:" + filepath.Join(p.Dir, "edges") + " kept\n"
	equal(t, sorted(&p.exits(0).stdout), "0"+shared+"1"+shared)
	if names := strings.Fields(p.stderr.String()); len(names) != 2 || names[0] != names[1] || len(names[0]) < 20 {
		t.Errorf("the job's names are %q, want one long secret", names)
	}
}

func TestRanksFindEachOther(t *testing.T) {
	equal(t, sorted(&srcprun(t, "-n", "5", "allreduce").exits(0).stdout), sums(5))
}

func TestScriptRunsOneProgramAfterAnother(t *testing.T) {
	equal(t, strings.Count(script(t, 3, "allreduce && allreduce").exits(0).stdout.String(), "sum 6\n"), 6)
}

func TestKey(t *testing.T) {
	const elsewhere = "cd / && test -f $SRCP_KEY_FILE && allreduce"
	for name, p := range map[string]*process{
		"flag":      srcprun(t, "-n", "2", "--key-file", "key", "sh", "-c", elsewhere).setenv("SRCP_KEY_FILE=absent"),
		"inherited": script(t, 2, elsewhere).setenv("SRCP_KEY_FILE=key"),
	} {
		t.Log(name)
		equal(t, sorted(&p.file("key", srcp.NewKey().Export(), 0o600).exits(0).stdout), sums(2))
	}
	p := srcprun(t, "-n", "2", "--key-file", "key", "echo", "started").file("key", "nonsense", 0o600).exits(1)
	contains(t, &p.stderr, "key file")
	equal(t, p.stdout.String(), "")
}

func TestCertificates(t *testing.T) {
	flags := append(testpki.NewAuthority("job").Files(t, "solver").Flags(), "-n", "3")
	contains(t, &srcprun(t, append(flags, "allreduce")...).exits(1).stderr, "SRCP_SERVER_NAME")
	equal(t, sorted(&srcprun(t, append(flags, "--server-name", "solver", "allreduce")...).setenv("SRCP_KEY_FILE=absent").exits(0).stdout), sums(3))
}
