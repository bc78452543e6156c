package srcp_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// The documents' own text is compiled, and tried by testdata/guide_test.go.
func TestTheDocumentedExamples(t *testing.T) {
	t.Parallel()
	var snippets string
	for _, page := range []string{"../README.md", "../docs/library.md", "../docs/streams.md", "../docs/calls.md", "../docs/moving.md", "../docs/monitoring.md"} {
		text, err := os.ReadFile(page)
		must(t, err)
		for _, snippet := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(text, -1) {
			snippets += string(snippet[1])
		}
	}
	source := "package guide\n"
	const library = "github.com/srcp/srcp/srcp"
	const prometheus = "github.com/prometheus/client_golang/prometheus"
	for _, path := range []string{
		"context", "errors", "fmt", "io", "log", "net", "net/http", "net/netip", "strconv", "syscall", "time",
		library, library + "/rpc", library + "/metrics", prometheus, prometheus + "/promhttp",
	} {
		if regexp.MustCompile(`\b` + filepath.Base(path) + `\.[A-Z]`).MatchString(snippets) {
			source += `import "` + path + "\"\n"
		}
	}
	trials, err := os.ReadFile("testdata/guide_test.go")
	must(t, err)
	dir := t.TempDir()
	guide, test := filepath.Join(dir, "guide.go"), filepath.Join(dir, "guide_test.go")
	must(t, os.WriteFile(guide, []byte(source+snippets), 0o600))
	must(t, os.WriteFile(test, trials, 0o600))
	if output, err := exec.Command("go", "test", "-timeout=2m", guide, test).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
