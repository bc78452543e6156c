package examples

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// binaries is the directory that holds srcprun and the examples.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "examples"); err != nil {
		log.Fatal(err)
	}
	output, err := exec.Command("go", "build", "-o", binaries, "./matmul", "./heat", "./paths", "./samplesort", "./cg", "../cmd/srcprun").CombinedOutput()
	if err == nil {
		m.Run()
	}
	_ = os.RemoveAll(binaries)
	if err != nil {
		log.Fatalf("%v: %s", err, output)
	}
}

// command prepares a line whose first word is one of the binaries.
func command(t *testing.T, line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	words := strings.Fields(line)
	cmd := exec.CommandContext(ctx, filepath.Join(binaries, words[0]), words[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "SRCP_") })
	cmd.Env = append(cmd.Env, "PATH="+binaries, "SRCP_DAEMON="+filepath.Join(binaries, "absent.sock"))
	return cmd
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestResultsMatchSerialPrograms(t *testing.T) {
	t.Parallel()
	results := map[string]string{
		"matmul":                              serialProduct(120),
		"heat":                                serialHeat(64, 200),
		"paths":                               serialPaths("0"),
		"samplesort":                          serialSort(10_000),
		"cg":                                  serialSolution(1000),
		"srcprun -n 3 samplesort -size 0":     serialSort(0),
		"srcprun -n 5 samplesort -size 3":     serialSort(3),
		"srcprun -n 11 samplesort -size 7001": serialSort(7001),
		"srcprun -n 5 cg -size 3":             serialSolution(3),
		"srcprun --topology array:1x3 matmul -size 10":             serialProduct(10),
		"srcprun --topology mesh:1x3 heat -size 10 -steps 9":       serialHeat(10, 9),
		"srcprun -n 9 matmul -size 2":                              serialProduct(2),
		"srcprun -n 9 heat -size 2 -steps 5":                       serialHeat(2, 5),
		"srcprun -n 5 paths":                                       serialPaths("0 1\n1 2\n2 3\n3 4\n4 0"),
		"srcprun --topology mesh:2x2 paths":                        serialPaths("0 1\n0 2\n1 3\n2 3"),
		"srcprun --topology graph:paths/railway.txt paths":         serialPaths(read(t, "paths/railway.txt")),
		"srcprun --topology graph:paths/testdata/island.txt paths": serialPaths(read(t, "paths/testdata/island.txt")),
	}
	for _, ranks := range []int{1, 4, 6, 7} {
		results[fmt.Sprintf("srcprun -n %d matmul -size 23", ranks)] = serialProduct(23)
		results[fmt.Sprintf("srcprun -n %d heat -size 23 -steps 60", ranks)] = serialHeat(23, 60)
	}
	for _, ranks := range []int{2, 3, 4, 7} {
		results[fmt.Sprintf("srcprun -n %d samplesort -size 200003", ranks)] = serialSort(200_003)
		results[fmt.Sprintf("srcprun -n %d cg -size 503", ranks)] = serialSolution(503)
	}
	for line, want := range results {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			if got, err := command(t, line).CombinedOutput(); err != nil || string(got) != want {
				t.Errorf("got %q and %v, want %q", got, err, want)
			}
		})
	}
}
