package srcp

import (
	"testing"
	"time"
)

// From outside this shows only on a quiet machine, so the test supplies the times.
func TestSendingWithoutPollingLetsTheAlarmRing(t *testing.T) {
	ep, err := Listen("127.0.0.1:0", Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer ep.Close()
	n := ep.node
	n.mu.Lock()
	defer n.mu.Unlock()
	start := clock()
	n.attend()
	n.stopPolling(start)
	for now := start; now < n.alarmAt; now = now.Add(200 * time.Microsecond) {
		if away := now.Sub(start); away > 2*takeover {
			t.Fatalf("nobody has polled for %v, and the alarm has yet to ring", away)
		}
		n.transmit(now)
	}
}
