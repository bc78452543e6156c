package portswitch

import (
	"testing"

	"github.com/srcp/srcp/bpf"
	"github.com/srcp/srcp/internal/route/netinfo"
	"github.com/srcp/srcp/internal/test/testlan"
)

func TestZeroCopySizesSuitTheCard(t *testing.T) {
	for _, c := range []struct {
		card               string
		queues, ring, want int
	}{
		{"no ring size", 2, 0, 2048},
		{"i40e", 64, 512, 512},
		{"mlx5", 32, 1024, 1024},
		{"ice", 16, 2048, 2048},
		{"ice with too many queues", 64, 2048, 512},
		{"an odd ring", 1, 8160, 8192},
	} {
		sizes := zeroCopySizes(c.queues, c.ring)
		if spare := sizes[0].RxFrames - sizes[0].RxBacklog; spare != c.want {
			t.Errorf("%s: %d frames for the card, want %d", c.card, spare, c.want)
		}
		for _, size := range sizes {
			room := (size.FrameSize - frameHeadroom) &^ 1023
			if room < 1500+trimmings || size.RxFrames-size.RxBacklog < leastCardFrames || size.ForceCopy {
				t.Errorf("%s: %+v would starve the queue, or copy", c.card, size)
			}
		}
	}
}

func TestZeroCopyNeedsRoomForTheMTU(t *testing.T) {
	for mtu, want := range map[int]bool{1500: true, 3814: true, 3815: false, 9000: false} {
		if got := MayZeroCopy(netinfo.Link{Kind: "device", MTU: mtu}); got != want {
			t.Errorf("at an MTU of %d, got %v", mtu, got)
		}
	}
}

func TestACardThatCopiesGetsTheSmallerSizes(t *testing.T) {
	const queues = 8 // enough for the two modes to differ in Frames
	a, _ := testlan.Pair(t, testlan.Queues(queues), testlan.MTU(3000))
	// veth passes for a card that has driver mode but no zero-copy.
	link := netinfo.Link{Index: a.Index, Name: "eth0", Kind: "device", MTU: 3000}
	var s *Switch
	var err error
	a.Do(func() { s, err = Open(nil, link, Options{Modes: []bpf.Mode{bpf.Driver}}) })
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if s.ZeroCopy || len(s.Queues) != queues || s.Frames != minFrames {
		t.Errorf("got %v with %d frames", s, s.Frames)
	}
}
