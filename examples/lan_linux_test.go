package examples

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/test/testlan"
)

// mostThroughKernel allows for finding the other ranks, which is done over UDP. Each rank of
// matmul and of heat then receives over 150 kB.
const mostThroughKernel = 100_000

func TestFourHostsOverAFXDP(t *testing.T) {
	t.Parallel()
	const hosts, island = 4, "paths/testdata/island.txt"
	for _, c := range []struct{ line, topology, want string }{
		{"matmul -size 201", "", serialProduct(201)},
		{"heat -size 51 -steps 400", "", serialHeat(51, 400)},
		{"paths", "graph:" + island, serialPaths(read(t, island))},
	} {
		t.Run(c.line, func(t *testing.T) {
			t.Parallel()
			lan := testlan.Bridged(t, hosts)
			var ranks [hosts]*exec.Cmd
			var outputs, logs [hosts]strings.Builder
			for rank, host := range lan.Hosts {
				cmd := command(t, c.line)
				cmd.Env = append(cmd.Env, fmt.Sprint("SRCP_RANK=", rank), fmt.Sprint("SRCP_SIZE=", hosts),
					"SRCP_SERVER="+lan.Hosts[0].IP4.String(), "SRCP_TOPOLOGY="+c.topology, "SRCP_PATH=xdp", "SRCP_LOG=info")
				cmd.Stdout, cmd.Stderr, ranks[rank] = &outputs[rank], &logs[rank], cmd
				host.Start(cmd)
			}
			for rank, cmd := range ranks {
				if err := cmd.Wait(); err != nil {
					t.Errorf("rank %d: %v: %s", rank, err, &logs[rank])
				}
				if peers := strings.Count(logs[rank].String(), "path=xdp"); peers != hosts-1 {
					t.Errorf("rank %d reached %d peers over AF_XDP, want %d: %s", rank, peers, hosts-1, &logs[rank])
				}
				if octets := lan.Hosts[rank].InOctets(); octets > mostThroughKernel {
					t.Errorf("rank %d's kernel received %d bytes, want at most %d", rank, octets, mostThroughKernel)
				}
			}
			if got := outputs[0].String(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
