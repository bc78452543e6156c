package farmcmd

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

func (p *process) reading(input string) *process {
	p.Stdin = strings.NewReader(input)
	return p
}

// run runs a script for each item, which is in $1.
func (f folder) run(flags, script string) *process {
	return f.srcpfarm("run "+flags+" -- sh -c", script, "sh", "{}")
}

// sorted returns a file's words in order.
func (f folder) sorted(name string) string {
	return strings.Join(slices.Sorted(strings.FieldsSeq(f.read(name))), " ")
}

var awkwardNames = []string{
	"plain.txt", "two  words.tar.gz", " edges ", "it's", `"quoted"`, "$(touch ran)", "`touch ran`", "a;touch ran", "*", "~", "-n",
	`back\slash`, "tab\there", "dir.d/file", "/abs/x.y", "a//b.c", "dir/", "/", ".hidden", "../up.c", "{}", "{#}{from}", "é漢.字", "\xff\xfe.bin", "", "%s",
}

func TestSameOutputAsGNUParallel(t *testing.T) {
	f := newFolder(t)
	command := []string{"printf", `[%s]`, "{}", "{.}", "{/}", "{//}", "{/.}", "{#}", "x{}y{}"}
	for flag, input := range map[string]string{
		"--jobs=3": strings.Join(awkwardNames, "\n") + "\n",
		"-0":       strings.Join(append([]string{"line\nbreak.c", "return\r"}, awkwardNames...), "\x00"),
	} {
		theirs := f.command("parallel", append([]string{"--will-cite", "--keep-order", "--quote", flag}, command...)...)
		theirs.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.path, "PARALLEL_SHELL=/bin/sh"}
		ours := f.srcpfarm("run "+flag+" --", command...).reading(input).exits(0)
		equal(t, ours.stdout.String(), theirs.reading(input).exits(0).stdout.String())
		equal(t, ours.stderr.String(), "")
	}
}

func TestItemsStayTextInAShellsScript(t *testing.T) {
	f := newFolder(t)
	const script = `# it's a comment
		printf '[%s]' {} "a {}" 'b {}' "$(printf %s {})" $(({#} + ${#}))`
	var want strings.Builder
	for i, name := range awkwardNames {
		fmt.Fprintf(&want, "[%s][a %[1]s][b %[1]s][%[1]s][%d]", name, i+1)
	}
	p := f.srcpfarm("run -- env bash -o pipefail -ec", script).reading(strings.Join(awkwardNames, "\n"))
	equal(t, p.exits(0).stdout.String(), want.String())
	equal(t, missing(f.path+"/ran"), true)
}

func TestItemsStayTextHoweverTheShellIsStarted(t *testing.T) {
	f := newFolder(t)
	input := strings.Join([]string{"a b", "it's;touch ran", "$(touch ran)"}, "\n") + "\n"
	// Like sudo and docker, env -i passes no variable on.
	for _, shell := range []string{"env -i /bin/sh -c", "bash --rcfile /dev/null -c", "rbash -c", "env SHELL=/bin/sh flock -w 600 lock -c"} {
		equal(t, f.srcpfarm("run -- "+shell, `printf '%s\n' {}`).reading(input).exits(0).stdout.String(), input)
	}
	equal(t, missing(f.path+"/ran"), true)
	equal(t, scriptIndex(strings.Fields("flock lock wc -c {}")), 0)
}

func TestItemsStayTextAnywhereInAScript(t *testing.T) {
	f := newFolder(t)
	const script = `x=pre; echo $x{} $((1 << 2))
		echo {}>out{#}; cat out{#}
		cat <<-END # it's a comment
		it's "{}" $(printf %s. {})
		END
		printf '%s.\n' {}`
	p := f.srcpfarm("run -- sh -c", script).reading("2\na  b\n").exits(0)
	equal(t, p.stdout.String(), "pre2 4\n2\nit's \"2\" 2.\n2.\nprea  b 4\na  b\nit's \"a  b\" a  b.\na  b.\n")

	p = f.srcpfarm("run -- sh -c", "cat <<'END'\n{}\nEND").reading("plain\na b\n").exits(1)
	p.says("delimiter is quoted")
	equal(t, p.stdout.String(), "plain\n")
}

func TestItemsMayBeScripts(t *testing.T) {
	p := newFolder(t).srcpfarm("run -- sh -c {}").reading("echo a | tr a b\necho c; echo d\n")
	equal(t, p.exits(0).stdout.String(), "b\nc\nd\n")
}

func TestHabitsFromGNUParallelAreExplained(t *testing.T) {
	f := newFolder(t)
	f.srcpfarm("run echo ::: a b").exits(2).says("give them on standard input")
	f.write("bare", "echo a\n")
	must(t, os.Chmod(f.path+"/bare", 0o700))
	f.srcpfarm("run --items 1 ./bare").exits(1).says("#!/bin/sh")
}

func TestWhichCommandsRunForEachItem(t *testing.T) {
	for command, want := range map[string]bool{
		"gzip {}": true, "cc -I{} x.c": true, "echo {#}": true, "sh -c ${#}": false, "seq {from} {to}": false, "xargs -I{} gzip {}": false, "{}": false,
	} {
		if got := wantsItems(strings.Fields(command)); got != want {
			t.Errorf("%q: got %v", command, got)
		}
	}
}

func TestResumeRunsOnlyWhatFailed(t *testing.T) {
	f := newFolder(t)
	const flags, script = "--keep-going --journal journal --joblog log --schedule static", `echo $1 >>ran; echo $1; case $1 in bad*) echo no >&2; exit 3; esac`
	first := f.run(flags, script).reading("a\nbad1\nc\nd\nbad2\nf\n").exits(1)
	equal(t, first.stdout.String(), "a\nbad1\nc\nd\nbad2\nf\n")
	first.says(regexp.QuoteMeta(`2 of 6 items failed: item 1 (line 2, "bad1"), item 4 (line 5, "bad2"); to resume`))
	equal(t, f.sorted("ran"), "a bad1 bad2 c d f")
	equal(t, len(regexp.MustCompile(`(?m)^\d\t\S+/\d+\t20\S+Z\t\d+\.\d{3}\t(0\t\w\t|3\tbad\d\texit status 3: no)$`).FindAllString(f.read("log"), -1)), 6)

	f.write("ran", "")
	f.write("input", "a\nb\nc\nd\ne\nf\ng\n")
	equal(t, f.run(flags+" --input input", script).exits(0).stdout.String(), f.read("input"))
	equal(t, f.sorted("ran"), "b e g")
	equal(t, strings.Count(f.read("log"), "\n"), 1+6+3)

	journal := f.read("journal")
	f.run(flags, script).reading("a\nb\nchanged\nd\ne\nf\ng\n").exits(1).says("the input has changed")
	f.run(flags, script).reading("a\n").exits(1).says("the input has changed")
	f.run(flags, "echo another").reading(f.read("input")).exits(1).says("another job")
	equal(t, f.read("journal"), journal)
}

func TestFailureLetsRunningCommandsFinish(t *testing.T) {
	f := newFolder(t)
	p := f.run("--jobs 2 --schedule fcfs --joblog log", `await() { until grep -qs $1 $2; do sleep 0.05; done; }
		case $1 in bad) await slow ran; exit 1;; slow) echo slow >>ran; await bad log; echo finished >>ran;; *) echo $1 | tee -a ran; esac`)
	p.reading("first\nbad\nslow\nnever\n").exits(1).says(`item 1 \(line 2, "bad"\) failed \(attempt 1`)
	equal(t, p.stdout.String(), "first\n")
	equal(t, f.sorted("ran"), "finished first slow")
}

func TestResultsComeWhileThePipeIsOpen(t *testing.T) {
	p := newFolder(t).srcpfarm("run echo got")
	input, err := p.StdinPipe()
	must(t, err)
	p.start()
	want := ""
	for _, item := range []string{"a\n", "b\n"} {
		_, err = io.WriteString(input, item)
		must(t, err)
		want += "got " + item
		await(t, want, func() bool { return p.stdout.String() == want })
	}
	p.signal(syscall.SIGTERM).exits(1).says("SIGTERM")
}

func TestSlowItemHoldsUpNoOther(t *testing.T) {
	f := newFolder(t)
	// Item 0 waits for the last of its own chunk.
	p := f.run("--items 20 --jobs 2 --workers 2 --schedule static", `echo $1 >>ran; [ $1 != 0 ] || until grep -qx 9 ran; do sleep 0.05; done; echo $1`)
	equal(t, p.exits(0).stdout.String(), numbers(20))
	equal(t, strings.Count(f.read("ran"), "\n"), 20)
}

func TestTimeoutEndsACommandAndItsChildren(t *testing.T) {
	f := newFolder(t)
	f.run("--items 1 --timeout 2", `trap '' TERM; `+withChild).exits(1).says("item 0 failed.*timed out after 2s")
	if f.read("pids") != "" {
		awaitState(t, f.pids(), dead)
	}
}

func TestItemsThatCannotBeArgumentsFailAlone(t *testing.T) {
	p := newFolder(t).srcpfarm("run --keep-going -- echo {}").reading("a\x00b\n" + strings.Repeat("x", 4<<20) + "\nc\n").exits(1)
	p.says("give -0")
	p.says("too long for an argument")
	equal(t, p.stdout.String(), "c\n")
}

func TestCommandThatOpensTheTerminalFails(t *testing.T) {
	master, terminal, err := pty.Open()
	must(t, err)
	defer master.Close()
	defer terminal.Close()
	p := newFolder(t).run("--items 1", "stty echo </dev/tty")
	p.Stdin, p.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p.exits(1).says("item 0 failed.*/dev/tty")
}

func TestBarLeavesComplaintsWhole(t *testing.T) {
	f := newFolder(t)
	master, terminal, err := pty.Open()
	must(t, err)
	defer master.Close()
	p := f.run("--items 1", `until [ -e go ]; do sleep 0.05; done; echo warning >&2`)
	p.Stderr = terminal
	p.start()
	must(t, terminal.Close())
	go func() { _, _ = io.Copy(&p.stderr, master) }() // It ends with EIO.
	p.says("0/1")
	f.write("go", "")
	p.says(`warning\r\n`)
	first, _, _ := strings.Cut(screen(p.exits(0).stderr.String()), "\n")
	equal(t, first, "warning")
}

func TestSignalsReachCommands(t *testing.T) {
	f := newFolder(t)
	p := f.run("--items 1", withChild).start()
	pids := f.pids()
	p.signal(syscall.SIGTSTP)
	awaitState(t, append([]int{p.Process.Pid}, pids...), stopped)
	p.signal(syscall.SIGCONT)
	awaitState(t, pids, alive)
	must(t, syscall.Kill(-pids[0], syscall.SIGSTOP))
	p.signal(syscall.SIGTERM).exits(1)
	awaitState(t, pids, dead)
}

func TestSignalEndsAJobWhoseStandardErrorIsStalled(t *testing.T) {
	f := newFolder(t)
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	defer writer.Close()
	p := f.run("--items 1", `head -c 70000 /dev/zero >&2; echo $$ >pids; cat /dev/zero >&2`)
	p.Stderr = writer
	p.start()
	pids := f.pids()
	p.signal(syscall.SIGTERM).exits(1)
	awaitState(t, pids, dead)
}

func TestChunksGetNullTerminatedItems(t *testing.T) {
	f := newFolder(t)
	server := f.serve("--input - -0").reading("a\nb\x00c")
	f.work(server, "", "cat").exits(0)
	equal(t, server.exits(0).stdout.String(), "a\nb\x00c\x00")
}

func TestJournalOfVersion1Resumes(t *testing.T) {
	f := newFolder(t)
	// The last release wrote it for these lines, with a command that failed at the fourth.
	const input = "one\ntwo\nthree\nfour\nfive\n"
	journal, err := os.ReadFile("testdata/version1.journal")
	must(t, err)
	f.write("journal", string(journal))
	server := f.serve("--input - --journal journal").reading(input)
	f.srcpfarm("work --path udp --sysfs . " + server.address() + " -- echo new {}").exits(0)
	const want = "ONE\nTWO\nTHREE\nnew four\nnew five\n"
	equal(t, server.exits(0).stdout.String(), want)
	f.write("input", input)
	equal(t, f.serve("--input input --journal journal").exits(0).stdout.String(), want)
}
