package security_test

import (
	"slices"
	"testing"

	"github.com/srcp/srcp/internal/command/security"
)

func TestWarningsBecomeLines(t *testing.T) {
	t.Setenv("SRCP_LOG", "")
	var lines []string
	logger := security.Warnings(func(line string) { lines = append(lines, line) })
	logger.Info("srcp path")
	logger.Warn("srcp: refused a peer", "peer", "10.0.0.7:1", "cause", "key", "detail", "no key", "count", uint64(2))
	logger.With("interface", "eth0").Warn("a setting stays changed", "reason", "busy")
	want := []string{"refused a peer: 10.0.0.7:1: no key (2 times so far)", "a setting stays changed: eth0: busy"}
	if !slices.Equal(lines, want) {
		t.Errorf("got %q, want %q", lines, want)
	}
}
