package run

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/srcp/srcp/internal/test/testjob"
	"github.com/srcp/srcp/internal/test/testlan"
)

// confine runs its arguments as the machine "node1", with scratch directories of its own.
const confine = `set -e
echo node1 >/proc/sys/kernel/hostname
printf '127.0.0.1 localhost\n10.77.0.1 node1\n' >hosts
mount --bind hosts /etc/hosts
for dir in /dev/shm /run /sys/fs/cgroup; do mount -t tmpfs tmpfs $dir; done
mkdir /run/tmp
export TMPDIR=/run/tmp HOME=/run/tmp
"$@"`

// A node is a machine for other people's launchers. Each command has a process
// namespace, so whatever it starts ends with it.
type node struct {
	host *testlan.Host
	env  []string
}

func newNode(t *testing.T, needs ...string) *node {
	for _, name := range append(needs, "unshare", "mount") {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not installed: hack/test names its package", name)
		}
	}
	host, _ := testlan.Pair(t)
	return &node{host: host}
}

func (n *node) start(t *testing.T, args ...string) *process {
	unshare := []string{"--uts", "--ipc", "--pid", "--kill-child", "--mount-proc", "sh", "-c", confine, "sh"}
	p := command(t, "unshare", append(unshare, args...)...).setenv(n.env...)
	n.host.Start(p.Cmd)
	return p
}

// runsJobs checks a launcher, whose command line must end in the flag for the number of ranks.
func (n *node) runsJobs(t *testing.T, launcher ...string) {
	t.Helper()
	equal(t, sorted(&n.start(t, append(launcher, "4", "allreduce")...).exits(0).stdout), sums(4))
	alone := command(t, "heat").exits(0)
	contains(t, &alone.stdout, "mean")
	equal(t, n.start(t, append(launcher, "4", "heat")...).exits(0).stdout.String(), alone.stdout.String())
}

func TestOpenMPI(t *testing.T) {
	// A node needs root.
	newNode(t, "mpirun.openmpi").runsJobs(t, "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n")
}

func TestMPICH(t *testing.T) {
	newNode(t, "mpirun.mpich").runsJobs(t, "mpirun.mpich", "-n")
}

// slurmConfig takes a directory. Nothing outside the node can reach the daemons, so they need no authentication.
const slurmConfig = `ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation=%[1]s
SlurmdSpoolDir=%[1]s
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node1 CPUs=4
PartitionName=all Nodes=node1 Default=YES OverSubscribe=FORCE:8
`

func startSlurm(t *testing.T) *node {
	n := newNode(t, "slurmctld", "slurmd", "sinfo", "srun", "sbatch")
	state := command(t, "true")
	state.file("slurm.conf", fmt.Sprintf(slurmConfig, state.Dir), 0o644)
	// The plugin for version 2 would ask systemd for a scope, even though nothing uses it.
	state.file("cgroup.conf", "CgroupPlugin=cgroup/v1\n", 0o644)
	n.env = []string{"SLURM_CONF=" + filepath.Join(state.Dir, "slurm.conf")}
	daemons := n.start(t, "sh", "-c", "slurmctld -D & slurmd -D")
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Slurm's log:\n%s%s", &daemons.stdout, &daemons.stderr)
		}
	})
	n.start(t, "sh", "-c", `until [ "$(sinfo -h -o %T)" = idle ]; do sleep 0.1; done`).exits(0)
	return n
}

func TestSlurm(t *testing.T) {
	t.Parallel()
	n := startSlurm(t)
	t.Run("srun", func(t *testing.T) { n.runsJobs(t, "srun", "-n") })
	t.Run("pmi2", func(t *testing.T) { n.runsJobs(t, "srun", "--mpi=pmi2", "-n") })
	t.Run("sbatch", func(t *testing.T) {
		// sbatch --wait polls too rarely.
		p := n.start(t, "sh", "-c", `mkfifo out
			sbatch -Q -n 3 -o log --wrap '{ allreduce; srun allreduce | sort; srun -n 1 srcprun -n 2 allreduce | sort; } >out 2>&1' && cat out`)
		equal(t, p.exits(0).stdout.String(), sums(1)+sums(3)+sums(2))
	})
}

// Only the environment of an indexed Job is tested, not Kubernetes itself.
func TestKubernetesEnvironment(t *testing.T) {
	const size = 3
	server := testjob.FreeAddress(t)
	pods := make([]*process, size)
	for i := size - 1; i >= 0; i-- {
		pods[i] = command(t, "allreduce").setenv(fmt.Sprint("JOB_COMPLETION_INDEX=", i), fmt.Sprint("SRCP_SIZE=", size), "SRCP_SERVER="+server).start()
	}
	got := ""
	for _, pod := range pods {
		got += pod.exits(0).stdout.String()
	}
	equal(t, got, sums(size))
}
