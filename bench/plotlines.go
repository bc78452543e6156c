//go:build linux

package main

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// fittedContender is the one whose fit is drawn.
const fittedContender = "srcp auto"

// curves are a line for each contender, in the order first seen.
type curves struct {
	names  []string
	points map[string]plotter.XYs
}

func (c *curves) add(x float64, found []measurement) {
	if c.points == nil {
		c.points = map[string]plotter.XYs{}
	}
	for _, m := range found {
		if !slices.Contains(c.names, m.Contender) {
			c.names = append(c.names, m.Contender)
		}
		c.points[m.Contender] = append(c.points[m.Contender], plotter.XY{X: x, Y: m.Median})
	}
}

// drawOn puts them on a log axis, with the legend at the top left.
func (c *curves) drawOn(p *plot.Plot) {
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{225}, color.Gray{225}
	p.Add(grid)
	for i, name := range c.names {
		if c.points[name] == nil {
			continue
		}
		ink := inks[i%len(inks)]
		line := &plotter.Line{XYs: c.points[name], LineStyle: draw.LineStyle{Color: ink, Width: 1.5}}
		marks := &plotter.Scatter{XYs: c.points[name], GlyphStyle: draw.GlyphStyle{Color: ink, Radius: 2.5, Shape: plotutil.Shape(i)}}
		p.Add(line, marks)
		p.Legend.Add(name, line, marks)
	}
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.Padding = true, true, 6, 3
	logAxis(&p.Y, p.Y.Min, 2*p.Y.Max)
}

func sweepPicture(s suiteResult) picture {
	p := picture{height: 340, note: "Ping-pong of one message at a time. The one-way time is half the round trip."}
	for _, panel := range []struct {
		title, figure string
		fromTime      func(size, time float64) float64
	}{
		{"Time, lower is better", oneWayFigure, func(_, time float64) float64 { return time }},
		{"Bandwidth, higher is better", bandwidthFigure, gigabits},
	} {
		var c curves
		var ticks plot.ConstantTicks
		for i, size := range sweepSizes() {
			c.add(float64(size), s.find(pingPongWork(size), panel.figure))
			if i%5 == 0 || size == maxSize {
				ticks = append(ticks, plot.Tick{Value: float64(size), Label: byteLabel(size)})
			}
		}
		if len(c.names) == 0 {
			continue
		}
		chart := newPanel(panel.title, "message size", panel.figure)
		c.drawOn(chart)
		if fit := s.hockneyLine(panel.fromTime); fit != nil {
			chart.Add(fit)
			chart.Legend.Add("Hockney's fit to "+fittedContender, fit)
		}
		chart.X.Min, chart.X.Max, chart.X.Scale, chart.X.Tick.Marker = 1, maxSize, plot.LogScale{}, ticks
		if panel.figure == bandwidthFigure {
			chart.Legend.Top, chart.Legend.Left, chart.Legend.XOffs = false, false, 0
		}
		p.panels = append(p.panels, chart)
	}
	return p
}

// hockneyLine is nil if there is no fit.
func (s suiteResult) hockneyLine(fromTime func(size, time float64) float64) *plotter.Line {
	var fit []float64
	for _, figure := range []string{limitFigure, halfLengthFigure} {
		found := s.find(hockneyWork, figure)
		i := slices.IndexFunc(found, func(m measurement) bool { return m.Contender == fittedContender })
		if i < 0 {
			return nil
		}
		fit = append(fit, found[i].Median)
	}
	limit, halfLength := fit[0], fit[1]
	line := &plotter.Line{LineStyle: draw.LineStyle{Color: color.Black, Width: 1, Dashes: []vg.Length{4, 3}}}
	for _, size := range sweepSizes() {
		x := float64(size)
		line.XYs = append(line.XYs, plotter.XY{X: x, Y: fromTime(x, (x+halfLength)*8/1e3/limit)})
	}
	return line
}

func latencyPicture(s suiteResult) picture {
	p := picture{height: 360, note: "64 B round trips at a fixed offered rate, each timed from when it was due."}
	var works []string
	for _, m := range s.Measurements {
		if !slices.Contains(works, m.Work) {
			works = append(works, m.Work)
		}
	}
	// Each panel starts with the last one's names, so that a contender keeps its colour.
	var c curves
	for _, name := range works {
		c.points = nil
		for i, figure := range []string{medianFigure, p90Figure, tailFigure, p999Figure} {
			c.add(float64(i), s.find(name, figure))
		}
		if len(c.points) == 0 {
			continue
		}
		chart := newPanel(name+", lower is better", "percentile", "round trip µs")
		c.drawOn(chart)
		chart.NominalX("50", "90", "99", "99.9")
		// The legend has the space to the left of the first percentile.
		chart.X.Min, chart.X.Max = -1.7, 3.1
		p.panels = append(p.panels, chart)
	}
	// One scale for all, so that the rates can be compared.
	for _, a := range p.panels {
		for _, b := range p.panels {
			logAxis(&a.Y, min(a.Y.Min, b.Y.Min), max(a.Y.Max, b.Y.Max))
		}
	}
	return p
}
