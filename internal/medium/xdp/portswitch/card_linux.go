package portswitch

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/srcp/srcp/internal/route/ethtool"
	"github.com/srcp/srcp/internal/route/netinfo"
)

// In driver mode, virtio-net and ENA receive each frame into one page, or at most
// enaPage bytes of it. These are the bytes of that page that the MTU cannot have:
// XDP's headroom, the kernel's skb_shared_info and the Ethernet header, and for
// ENA also a VLAN tag and the checksum.
const (
	virtioOverhead = frameHeadroom + 320 + 14
	enaOverhead    = virtioOverhead + 8
	enaPage        = 16 << 10
)

// Card is what decides whether an interface takes a program in driver mode.
type Card struct {
	Name, Driver string
	MTU          int
	// PageSize is the host's, in bytes.
	PageSize int
	ethtool.Channels
}

// Inspect needs no privileges, and must run in the link's namespace.
func Inspect(link netinfo.Link) (card Card, err error) {
	card = Card{Name: link.Name, MTU: link.MTU, PageSize: os.Getpagesize()}
	if card.Driver, err = ethtool.Read(link.Name, (*ethtool.Device).Driver); err == nil {
		card.Channels, err = ethtool.Read(link.Name, (*ethtool.Device).Channels)
	}
	if err != nil {
		return card, fmt.Errorf("ask the driver of %s: %w", link.Name, err)
	}
	return card, nil
}

// DriverModeObstacle returns what is known to rule driver mode out, with the commands
// that remove it. Trying would only get EINVAL, and a warning in the kernel's log.
func (c Card) DriverModeObstacle() error {
	var causes, commands []string
	limitMTU := func(most int) {
		if c.MTU > most {
			causes = append(causes, fmt.Sprintf("an MTU of at most %d", most))
			commands = append(commands, fmt.Sprintf("ip link set %s mtu %d", c.Name, most))
		}
	}
	switch c.Driver {
	case "hv_netvsc":
		// Attaching would succeed, and the kernel would drop every frame that we steer.
		return errors.New("hv_netvsc hands the program to its virtual function, whose frames AF_XDP rejects")
	case "virtio_net":
		limitMTU(c.PageSize - virtioOverhead)
	case "ena":
		limitMTU(min(c.PageSize, enaPage) - enaOverhead)
		if half := c.MaxCombined / 2; half > 0 && c.Receive > half {
			causes = append(causes, fmt.Sprintf("at most %d of its %d queues in use", half, c.MaxCombined))
			commands = append(commands, fmt.Sprintf("ethtool -L %s combined %d", c.Name, half))
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return fmt.Errorf("%s takes XDP only with %s: run %s", c.Driver, strings.Join(causes, " and "), strings.Join(commands, " && "))
}
