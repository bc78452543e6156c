package xdp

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
	h, link := interfacesOf(t, a)
	options := Options{Attach: portswitch.AttachDriver, Asked: true, Logger: slog.New(slog.DiscardHandler)}
	_, first := h.Join(link, options, nil)
	if !errors.Is(first, unix.ERANGE) {
		t.Fatalf("got %v, want ERANGE", first)
	}
	// A second attempt would make an error of its own.
	if _, second := h.Join(link, options, nil); !errors.Is(second, first) {
		t.Fatalf("it tried again at once: %v", second)
	}

	b.Run("ip", "link", "set", "eth0", "mtu", "1500")
	for key := range h.failures {
		h.failures[key] = failure{first, time.Now()}
	}
	share, err := h.Join(link, options, nil)
	if err != nil || !a.XDPAttached() {
		t.Fatalf("it did not attach once the wait was over: %v", err)
	}
	share.Close()
}
