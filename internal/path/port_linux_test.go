//go:build linux && !android && !srcp_portable

package path

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
	"github.com/srcp/srcp/internal/test/testlan"
)

func TestAFailedAttachmentIsNotRetriedAtOnce(t *testing.T) {
	// Driver mode fails at this MTU, but only after the program has been loaded.
	a, b := testlan.Pair(t, testlan.MTU(9000))
	var s *Set
	var err error
	a.Do(func() {
		s, err = Open(Config{Network: "udp", Address: ":0", Attach: portswitch.AttachDriver, Logger: slog.New(slog.DiscardHandler)})
	})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	link, err := s.host.namespace.LinkByIndex(a.Index)
	if err != nil {
		t.Fatal(err)
	}
	_, first := s.portOn(link)
	if !errors.Is(first, unix.ERANGE) {
		t.Fatalf("got %v, want ERANGE", first)
	}
	// A second attempt would make an error of its own.
	if _, second := s.portOn(link); !errors.Is(second, first) {
		t.Fatalf("it tried again at once: %v", second)
	}

	b.Run("ip", "link", "set", "eth0", "mtu", "1500")
	s.setbacks[link.Index] = setback{first, time.Now()}
	if _, err := s.portOn(link); err != nil || !a.XDPAttached() {
		t.Fatalf("it did not attach once the wait was over: %v", err)
	}
}
