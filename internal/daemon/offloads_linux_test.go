package daemon_test

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

func TestASuccessorRestoresWhatAKilledDaemonTurnedOff(t *testing.T) {
	n, _ := pair(t)
	// A macvlan is the one common virtual link that takes LRO, though its parent keeps that from working.
	n.Run("sh", "-ec", `ip link add br0 up type bridge
		ip link add card link eth0 up master br0 type macvlan
		ethtool -K card lro on || true`)
	n.config.Interfaces = []string{"br0"}
	settings := func() string { return n.Run("ethtool", "-k", "card") }
	before := settings()
	n.serve()
	eventually(t, "the daemon records what it has turned off", func() bool {
		_, err := os.Stat(n.config.Socket + ".offloads")
		return err == nil
	})
	if n.kill(); settings() == before {
		t.Fatal("attaching changed nothing, so this test shows nothing")
	}
	n.serve().signal(syscall.SIGTERM)
	must(t, n.daemon.Wait())
	if after := settings(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	if _, err := os.Stat(n.config.Socket + ".offloads"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after a clean stop, the record gives %v", err)
	}
}
