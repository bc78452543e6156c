package srcp_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestTheGuideCompiles(t *testing.T) {
	guide, err := os.ReadFile("../docs/library.md")
	must(t, err)
	streams, err := os.ReadFile("../docs/streams.md")
	must(t, err)
	guide = append(guide, streams...)
	// If the snippets were not found, these would be unused, which is an error.
	source := `package guide; import ("context"; "errors"; "io"; "log"; "net/netip"; "time"; "github.com/srcp/srcp/srcp")` + "\n"
	for _, snippet := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(guide, -1) {
		source += string(snippet[1])
	}
	name := filepath.Join(t.TempDir(), "guide.go")
	must(t, os.WriteFile(name, []byte(source), 0o600))
	if output, err := exec.Command("go", "build", name).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
