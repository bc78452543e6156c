package farm_test

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/srcp/srcp/srcp/farm"
)

// sysfs takes "FOLDER FILE=TEXT…", once for each folder under class/.
func sysfs(folders ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for _, folder := range folders {
		fields := strings.Fields(folder)
		for _, file := range fields[1:] {
			name, text, _ := strings.Cut(file, "=")
			files["class/"+fields[0]+"/"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	return files
}

func TestWhatPausesAWorker(t *testing.T) {
	t.Parallel()
	const battery, zone = "power_supply/BAT0 type=Battery ", "thermal/thermal_zone3 "
	type sensed struct {
		files          fstest.MapFS
		pause, hottest string
	}
	each(t, []sensed{
		{sysfs(), "", "NaN"},
		{sysfs(battery + "temp=400 status=Charging capacity=5"), "", "40"},
		{sysfs(battery + "temp=0 status=Discharging capacity=20"), "", "0"},
		{sysfs(battery+"temp=250", zone+"type=x86_pkg_temp temp=85000"), "", "85"},
		{sysfs(battery+"temp=what status=Discharging", zone+"type=cpu-thermal temp=255000", "thermal/thermal_zone4 type=iwlwifi_1 temp=99000"), "", "NaN"},
		{sysfs(battery + "scope=Device status=Discharging capacity=1"), "", "NaN"},
		{sysfs(battery+"temp=401", zone+"type=cpu0 temp=70000"), "the battery is at 40.1 °C, and its limit is 40", ""},
		{sysfs("hwmon/hwmon2 name=k10temp temp1_input=60000 temp3_input=90500"), "the processor is at 90.5 °C, and its limit is 90", ""},
		{sysfs("hwmon/hwmon2 name=k10temp temp1_label=Tctl temp1_input=97000 temp2_label=Tdie temp2_input=70000"), "", "70"},
		{sysfs("hwmon/hwmon2 name=k10temp temp1_label=Tctl temp1_input=80000 temp3_label=Tccd1 temp3_input=70000"), "", "80"},
		{sysfs(battery + "status=Discharging capacity=19"), "the battery is at 19%, and its limit is 20", ""},
		{sysfs(battery + "health=Overheat"), "the battery says that it is overheated", ""},
	}, func(t *testing.T, s sensed) {
		c := listen(t, farm.Job{Items: 5})
		ctx, stop := context.WithCancel(patient(t))
		defer stop()
		pause := ""
		ended := collect(ctx, c)
		err := await(t, start(ctx, c.Addr().String(), farm.Worker{Sysfs: s.files, OnPause: func(reason string) { pause = reason; stop() }}, square))
		wantEqual(t, "whether it saw the job through", err == nil, s.pause == "")
		wantEqual(t, "the pause", pause, s.pause)
		if e := await(t, ended); pause == "" {
			wantEqual(t, "the highest temperature", fmt.Sprint(e.Workers[0].Hottest), s.hottest)
		}
	})
}

// thermometer is a sysfs whose battery's temperature changes.
type thermometer struct{ tenths atomic.Int32 }

func (m *thermometer) Open(name string) (fs.File, error) {
	return sysfs(fmt.Sprint("power_supply/battery type=Battery temp=", m.tenths.Load())).Open(name)
}

func TestAWorkerPausesInMidChunkUntilItIsCool(t *testing.T) {
	t.Parallel()
	// Only tatsa rests short of the limit.
	type heated struct {
		schedule string
		tenths   int32
	}
	each(t, []heated{{"chss", 405}, {"tatsa", 398}}, func(t *testing.T, h heated) {
		c := listen(t, farm.Job{Items: 10, Chunk: 10, Schedule: h.schedule})
		var battery thermometer
		var paused atomic.Bool
		battery.tenths.Store(300)
		pausing := make(chan struct{})
		config := farm.Worker{Sysfs: &battery, OnPause: func(reason string) {
			if paused.Store(reason != ""); reason != "" {
				close(pausing)
				battery.tenths.Store(375)
			}
		}}
		worker := start(patient(t), c.Addr().String(), config, func(ctx context.Context, item farm.Item) ([]byte, error) {
			if paused.Load() {
				return nil, fmt.Errorf("item %d ran in a pause: %w", item.Index, farm.ErrUnfit)
			} else if item.Index == 4 {
				battery.tenths.Store(h.tenths)
				<-pausing
			}
			return square(ctx, item)
		})
		ended := collect(patient(t), c)
		must(t, await(t, worker))
		wantEqual(t, "the highest temperature", wantSquares(t, ended, 10).Workers[0].Hottest, float64(h.tenths)/10)
	})
}
