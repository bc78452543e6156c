package launcher

import (
	"fmt"
	"strings"
	"testing"
)

// environment takes "NAME=VALUE NAME=VALUE".
func environment(text string) Environment {
	values := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func TestFind(t *testing.T) {
	const (
		batch   = "SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_ID=12 "
		srun    = batch + "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 SLURM_STEP_ID=3 SLURM_STEP_NODELIST=n[07-09] "
		openMPI = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 PMIX_NAMESPACE=77 "
		mpich   = "PMI_RANK=2 PMI_SIZE=3 "
	)
	at := func(host, job string) string { return fmt.Sprint(host, ":", derivedPort(job)) }
	task := Place{Rank: 5, Size: 6, Job: "12.3", Server: at("n07", "12.3")}
	for name, c := range map[string]struct {
		env  string
		want Place
	}{
		"alone":                {"", Place{Size: 1}},
		"only a size of one":   {"SRCP_SIZE=1", Place{Size: 1}},
		"batch script":         {batch, Place{Size: 1}},
		"srun":                 {srun, task},
		"srun with pmi2":       {srun + "PMI_RANK=5 PMI_SIZE=6", task},
		"srun with overrides":  {srun + "SRCP_SERVER=fast SRCP_JOB=mine SRCP_SERVED=1", Place{5, 6, "mine", "fast", false}},
		"srcprun inside srun":  {srun + "SRCP_RANK=1 SRCP_SIZE=2 SRCP_JOB=j SRCP_SERVER=s:1 SRCP_SERVED=1", Place{1, 2, "j", "s:1", true}},
		"Open MPI, one host":   {openMPI + "OMPI_COMM_WORLD_LOCAL_SIZE=4", Place{1, 4, "77", at(loopback, "77"), false}},
		"Open MPI, two hosts":  {openMPI + "OMPI_COMM_WORLD_LOCAL_SIZE=2", Place{1, 4, "77", "", false}},
		"Open MPI under Slurm": {srun + openMPI + "SRCP_SERVER=s", Place{1, 4, "77", "s", false}},
		"MPICH, one host":      {mpich + "MPI_LOCALNRANKS=3", Place{2, 3, "", "127.0.0.1:7100", false}},
		"MPICH under Slurm":    {srun + mpich + "MPI_LOCALNRANKS=1", Place{Rank: 2, Size: 3}},
		"Kubernetes":           {"JOB_COMPLETION_INDEX=2 SRCP_SIZE=3 SRCP_SERVER=job-0.job", Place{2, 3, "", "job-0.job", false}},
	} {
		if got, err := Find(environment(c.env)); err != nil || got != c.want {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestFindNamesTheVariableAtFault(t *testing.T) {
	for env, want := range map[string]string{
		"SRCP_SIZE=2":                "SRCP_RANK is not set",
		"SRCP_RANK=0":                "not SRCP_SIZE",
		"JOB_COMPLETION_INDEX=0":     "not SRCP_SIZE",
		"SRCP_RANK=2 SRCP_SIZE=2":    `SRCP_RANK is "2": it must be a number from 0 to 1`,
		"SRCP_RANK=-1 SRCP_SIZE=2":   `SRCP_RANK is "-1"`,
		"SRCP_RANK=0 SRCP_SIZE=4097": `SRCP_SIZE is "4097"`,
		"PMI_RANK=0 PMI_SIZE=many":   `PMI_SIZE is "many"`,
	} {
		if _, err := Find(environment(env)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", env, err, want)
		}
	}
}

func TestFirstNode(t *testing.T) {
	for list, want := range map[string]string{
		"a":                        "a",
		"a,b[1-2]":                 "a",
		"n[001,007-015],host2":     "n001",
		"rack[1-2]n[03-04]-ib,b,c": "rack1n03-ib",
	} {
		if got := firstNode(list); got != want {
			t.Errorf("%s: got %s, want %s", list, got, want)
		}
	}
}

func TestSplitServer(t *testing.T) {
	const refused = ""
	for server, want := range map[string]string{
		"host": "host 7100", "host:9": "host 9", "::1": "::1 7100", "[::1]": "::1 7100", "[::1]:9": "::1 9",
		"": refused, ":9": refused, "host:0": refused, "host:65536": refused, "host:http": refused, "udp://host:9": refused,
	} {
		got := refused
		if host, port, err := SplitServer(server); err == nil {
			got = fmt.Sprint(host, " ", port)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", server, got, want)
		}
	}
}
