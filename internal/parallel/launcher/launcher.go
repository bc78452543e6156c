// Package launcher reads a process's place in a parallel job from the environment that
// srcprun, mpirun, Slurm or Kubernetes gave it.
package launcher

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// The variables that srcprun sets, and that a user may.
const (
	RankVariable     = "SRCP_RANK"
	SizeVariable     = "SRCP_SIZE"
	ServerVariable   = "SRCP_SERVER"
	JobVariable      = "SRCP_JOB"
	TopologyVariable = "SRCP_TOPOLOGY"
	// ServedVariable is set when the launcher runs the server, instead of rank 0.
	ServedVariable = "SRCP_SERVED"
)

const (
	// MaxSize is the most ranks in a job. Each may come to have a session with every other.
	MaxSize = 4096

	defaultPort = 7100
	// A port that is derived from a job's name lies below Linux's ephemeral ones.
	firstDerivedPort, derivedPorts = 20000, 12000
	loopback                       = "127.0.0.1"
)

// Place is one process's part in a job.
type Place struct {
	Rank, Size int
	// Job tells jobs apart. It may be empty.
	Job string
	// Server is the topology server, as "host:port", or empty if nothing names one.
	Server string
	// Served is set if rank 0 need not run that server.
	Served bool
}

// Environment looks up a variable, as os.Getenv does.
type Environment func(name string) string

// A family is the variables of one launcher.
type family struct {
	rank, size string
	// local holds the number of ranks on this host, and nodes the job's hosts.
	local, nodes string
	job          []string
}

var (
	slurm = family{
		// A batch script has SLURM_PROCID and SLURM_NTASKS too, without being a task.
		rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS",
		nodes: "SLURM_STEP_NODELIST", job: []string{"SLURM_JOB_ID", "SLURM_STEP_ID"},
	}
	pmi = family{rank: "PMI_RANK", size: "PMI_SIZE", local: "MPI_LOCALNRANKS"}

	// families has those that can run inside others first.
	families = []*family{
		{rank: RankVariable, size: SizeVariable},
		{rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", local: "OMPI_COMM_WORLD_LOCAL_SIZE", job: []string{"PMIX_NAMESPACE"}},
		&pmi,
		&slurm,
		{rank: "JOB_COMPLETION_INDEX", size: SizeVariable},
	}
)

// Find returns the process's place. Under no launcher, it is the one rank of its job.
func Find(env Environment) (Place, error) {
	for _, f := range families {
		// "srun --mpi=pmi2" sets both, and only Slurm's name a host.
		bySlurm := f == &pmi && env(pmi.local) == "" && env(slurm.size) != ""
		if bySlurm || env(f.rank) == "" || f == &slurm && env(f.size) == "" {
			continue
		}
		return f.read(env)
	}
	if size := env(SizeVariable); size != "" && strings.TrimSpace(size) != "1" {
		return Place{}, fmt.Errorf("%s is %q, but %s is not set", SizeVariable, size, RankVariable)
	}
	return Place{Size: 1}, nil
}

func (f *family) read(env Environment) (p Place, err error) {
	if env(f.size) == "" {
		return p, fmt.Errorf("%s is set, but not %s: set that to the number of ranks", f.rank, f.size)
	}
	if p.Size, err = number(env, f.size, 1, MaxSize); err != nil {
		return p, err
	}
	if p.Rank, err = number(env, f.rank, 0, p.Size-1); err != nil {
		return p, err
	}
	var parts []string
	for _, name := range f.job {
		parts = append(parts, env(name))
	}
	p.Job = cmp.Or(env(JobVariable), strings.Join(parts, "."))
	p.Served = f.rank == RankVariable && env(ServedVariable) != ""
	host := ""
	if f.local != "" && env(f.local) == env(f.size) {
		host = loopback
	} else if f.nodes != "" {
		host = firstNode(env(f.nodes))
	}
	if p.Server = env(ServerVariable); p.Server == "" && host != "" {
		p.Server = net.JoinHostPort(host, strconv.Itoa(derivedPort(p.Job)))
	}
	return p, nil
}

func number(env Environment, name string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(env(name)))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s is %q: it must be a number from %d to %d", name, env(name), least, most)
	}
	return n, nil
}

// derivedPort lets jobs share a host.
func derivedPort(job string) int {
	if job == "" {
		return defaultPort
	}
	return firstDerivedPort + int(crc32.ChecksumIEEE([]byte(job))%derivedPorts)
}

var nodeRange = regexp.MustCompile(`\[(\d+)[^\]]*\]`)

// firstNode takes a list such as "rack[1-2]n[001,007-015],host2".
func firstNode(list string) string {
	first, _, _ := strings.Cut(nodeRange.ReplaceAllString(list, "$1"), ",")
	return first
}

// SplitServer takes "host:port", or a host alone.
func SplitServer(server string) (host string, port uint16, err error) {
	server = strings.TrimSpace(server)
	host, digits, err := net.SplitHostPort(server)
	if err != nil {
		host, digits = strings.Trim(server, "[]"), strconv.Itoa(defaultPort)
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || n == 0 || host == "" || strings.ContainsAny(host, "/ ") {
		return "", 0, fmt.Errorf("the server is %q: it must be rank 0's host, as HOST or HOST:PORT", server)
	}
	return host, uint16(n), nil
}
