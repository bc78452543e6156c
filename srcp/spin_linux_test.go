//go:build !srcp_portable

package srcp

import (
	"testing"
	"time"

	"github.com/srcp/srcp/internal/driver/spin"
)

// How long a call really polls depends on what else wants its core, so this checks the decision.
func TestSpinTimeDecidesWhetherToPoll(t *testing.T) {
	for setting, want := range map[time.Duration]time.Duration{0: spin.Time, time.Hour: time.Hour, -1: -1} {
		ep, err := Listen("127.0.0.1:0", Config{SpinTime: setting})
		if err != nil {
			t.Fatal(err)
		}
		s := ep.node.spinner
		s.limit = 1 << 20 // Other tests' callers must not take its place.
		polls := s.begin(clock())
		if polls {
			spinning.Add(-1)
		}
		if polls != (setting >= 0) || s.time != want || s.insistent != (setting != 0) {
			t.Errorf("with a SpinTime of %v, polling is %v and the spinner %+v", setting, polls, s)
		}
		if err := ep.Close(); err != nil {
			t.Error(err)
		}
	}
}
