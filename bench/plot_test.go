//go:build linux

package main

import (
	"bytes"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/srcp/srcp/internal/test/testkit"
)

func TestEachSuiteGetsItsPlot(t *testing.T) {
	var speed, latency, models run
	for contender, x := range map[string]float64{"srcp auto": 2, "tcp": 300, "bare xdp": 1, "stalled": 0} {
		speed.table.add(roundTrips.name, contender, figures{medianFigure: x})
		speed.table.add(bulk.name, contender, figures{bandwidthFigure: 400 - x})
		latency.table.add("1000 requests a second", contender, figures{medianFigure: x, tailFigure: 2 * x})
	}
	models.fileSweep(fittedContender, fitModelLink(t, newModelLink(1, 0)).flatten())

	for suite, c := range map[string]struct {
		run  *run
		file string
	}{"speed": {&speed, "speed.png"}, "latency": {&latency, "latency.png"}, "models": {&models, "sweep.png"}} {
		folder := t.TempDir()
		if err := writePlots(folder, &results{Suites: map[string]suiteResult{suite: c.run.result()}}); err != nil {
			t.Fatal(err)
		}
		if files, _ := os.ReadDir(folder); len(files) != 1 {
			t.Errorf("%s gave %v, want only %s", suite, files, c.file)
		}
		encoded, err := os.ReadFile(filepath.Join(folder, c.file))
		testkit.Must(t, err)
		drawn, err := png.Decode(bytes.NewReader(encoded))
		testkit.Must(t, err)
		if width := drawn.Bounds().Dx(); width != 900 || len(encoded) > 100_000 {
			t.Errorf("%s is %d pixels wide, in %d bytes", c.file, width, len(encoded))
		}
	}
}
