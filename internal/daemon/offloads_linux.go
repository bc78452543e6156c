package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"

	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
)

const offloadsVersion = 1

// offloadsFile lists what attaching has turned off. A daemon that is killed cannot turn
// that on again, so its successor does.
type offloadsFile struct {
	Version int                 `json:"version"`
	Links   portswitch.Offloads `json:"links"`
}

func (d *Daemon) offloadsName() string { return d.config.Socket + ".offloads" }

// recordOffloads brings the file up to date. There is none while nothing is turned off.
func (d *Daemon) recordOffloads() {
	record := offloadsFile{offloadsVersion, portswitch.Offloads{}}
	for _, u := range d.interfaces {
		if u.egress != nil {
			maps.Copy(record.Links, u.egress.TurnedOff())
		}
	}
	text, err := json.Marshal(record)
	if len(record.Links) == 0 {
		err = os.Remove(d.offloadsName())
	} else if err == nil {
		err = os.WriteFile(d.offloadsName(), text, 0o600)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		d.config.Logger.Warn("after a crash, offloads would stay off", "reason", err)
	}
}

// restoreOffloads finishes a predecessor's work. It must run in the daemon's namespace.
func (d *Daemon) restoreOffloads() error {
	text, err := os.ReadFile(d.offloadsName())
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	var record offloadsFile
	if err == nil {
		err = json.Unmarshal(text, &record)
	}
	if err == nil && record.Version != offloadsVersion {
		err = fmt.Errorf("its version is %d, and this srcpd knows %d", record.Version, offloadsVersion)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", d.offloadsName(), err)
	}
	return record.Links.TurnOn()
}
