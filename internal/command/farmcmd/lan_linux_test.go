package farmcmd

import (
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
	"github.com/srcp/srcp/srcp"
)

// countPrimes takes a range of items, each of a hundred numbers, and prints a line for each.
func countPrimes(args []string) int {
	from, _ := strconv.Atoi(args[0])
	to, _ := strconv.Atoi(args[1])
	for item := from; item < to; item++ {
		count := 0
		for n := 100 * item; n < 100*(item+1); n++ {
			if big.NewInt(int64(n)).ProbablyPrime(0) {
				count++
			}
		}
		fmt.Println(item, count)
	}
	return 0
}

// heldPrimes logs each chunk in a file named for its worker. All but a worker's first wait for the file "go".
const heldPrimes = `echo $1 $2 $$ >>$0
	[ $(wc -l <$0) = 1 ] || until [ -e go ]; do sleep 0.05; done
	exec countprimes $1 $2`

type loggedChunk struct{ from, to, pid int }

// chunks waits until a worker has begun so many.
func (f folder) chunks(worker string, least int) (chunks []loggedChunk) {
	f.t.Helper()
	await(f.t, fmt.Sprintf("chunk %d of %s", least, worker), func() bool { return strings.Count(f.read(worker), "\n") >= least })
	for line := range strings.Lines(f.read(worker)) {
		var c loggedChunk
		_, err := fmt.Sscan(line, &c.from, &c.to, &c.pid)
		must(f.t, err)
		chunks = append(chunks, c)
	}
	return chunks
}

func TestPrimesSurviveDeathsAndALateWorker(t *testing.T) {
	f, lan := newFolder(t), testlan.Bridged(t, 5)
	f.write("key", srcp.NewKey().Export())
	start := func(host int, p *process) *process {
		lan.Hosts[host].Start(p.Cmd)
		return p
	}
	work := func(host int, name string) *process {
		return start(host, f.srcpfarm("work --key-file key --sysfs . 10.77.0.5 --name "+name+" -- sh -c", heldPrimes, name, "{from}", "{to}"))
	}
	serve := func() *process {
		return start(4, f.srcpfarm("serve --items 300 --workers 3 --key-file key --journal journal"))
	}
	serial := f.command("countprimes", "0", "300").exits(0).stdout.String()
	equal(t, serial[:10], "0 25\n1 21\n")

	early := []string{"ann", "bob", "victim"}
	ann, bob, victim := work(0, "ann"), work(1, "bob"), work(2, "victim")
	ann.says("waiting for the coordinator at 10.77.0.5:7200")
	first := serve()
	ann.says("connected")

	// A worker gets its second chunk only once its first is in the journal.
	stored := map[int]bool{}
	for _, name := range early {
		done := f.chunks(name, 2)[0]
		for item := done.from; item < done.to; item++ {
			stored[item] = true
		}
	}
	await(t, "a result", func() bool { return first.stdout.String() != "" })
	partial := first.signal(os.Kill).exits(killed).stdout.String()
	if !strings.HasPrefix(serial, partial) || partial == serial {
		t.Fatalf("the first coordinator printed %q, want a beginning of the output", partial)
	}

	second := serve()
	for _, name := range early {
		f.chunks(name, 3)
	}
	orphan := f.chunks("victim", 3)[2]
	awaitState(t, []int{orphan.pid}, alive)
	victim.signal(os.Kill).exits(killed)
	awaitState(t, []int{orphan.pid}, dead)

	late := work(3, "late")
	f.chunks("late", 2)
	f.write("go", "")
	equal(t, second.exits(0).stdout.String(), serial)
	for _, survivor := range []*process{ann, bob, late} {
		survivor.exits(0)
	}

	second.says(fmt.Sprintf("300 of 300 items done, %d of them from the journal", len(stored)))
	second.says(`(?m)^victim +0 +0.0% +0 +0 +1 `)
	second.says(`(?m)^late +[1-9]`)
	for name, before := range map[string]int{"ann": 2, "bob": 2, "victim": 2, "late": 0} {
		for _, c := range f.chunks(name, before)[before:] {
			for item := c.from; item < c.to; item++ {
				if stored[item] {
					t.Errorf("%s computed item %d, which was in the journal", name, item)
				}
			}
		}
	}
}

// underMPI has scratch directories of its own, so that mpirun leaves nothing behind.
const underMPI = `set -e
	mount -t tmpfs tmpfs /dev/shm
	echo localhost >/proc/sys/kernel/hostname
	TMPDIR=/dev/shm HOME=/dev/shm mpirun.openmpi --allow-run-as-root --oversubscribe -n 3 "$@"`

func TestWorkersStartedByMPIRun(t *testing.T) {
	f := newFolder(t)
	if _, err := exec.LookPath("mpirun.openmpi"); err != nil {
		t.Skip("mpirun.openmpi is not installed: hack/test names its package")
	}
	head, node := testlan.Pair(t)
	server := f.srcpfarm("serve --items 30 --workers 3 --schedule static")
	head.Start(server.Cmd)
	// mpirun passes its input to the first worker, whose command must not get it.
	workers := f.command("unshare", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc", "sh", "-c", underMPI, "sh",
		"srcpfarm", "work", head.IP4.String(), "--sysfs", ".", "--", "sh", "-c", "cat; "+listItems, "sh", "{from}", "{to}")
	workers.Stdin = strings.NewReader("not for the command\n")
	node.Start(workers.Cmd)
	workers.exits(0)
	equal(t, server.exits(0).stdout.String(), numbers(30))
	server.says(`(?m)(^localhost/\d+ .*\n){3}`)
}
