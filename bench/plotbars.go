//go:build linux

package main

import (
	"cmp"
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	// logRange is the ratio of bars beyond which the short ones need a log axis.
	logRange = 30
	// barRoom is the share of a panel's width for bars. The rest is for their labels.
	barRoom = 0.8
	// barWidth is the share of its row that a bar fills.
	barWidth = 0.72
)

func speedPicture(s suiteResult) picture {
	p := picture{height: 400, note: "Blue is SRCP, orange its peers, and grey the floors, which have no protocol. Whiskers span the least and most of the runs."}
	for _, panel := range []struct {
		work, figure string
		lowerWins    bool
	}{{roundTrips.name, medianFigure, true}, {messages.name, rateFigure, false}, {bulk.name, bandwidthFigure, false}} {
		if b := bars(s.find(panel.work, panel.figure)); len(b) > 0 {
			p.panels = append(p.panels, b.panel(panel.lowerWins))
		}
	}
	return p
}

// bars is a plotter, since plotter.BarChart starts from zero, which a log axis lacks.
type bars []measurement

// panel has the best at the top.
func (b bars) panel(lowerWins bool) *plot.Plot {
	slices.SortStableFunc(b, func(x, y measurement) int { return cmp.Compare(x.Median, y.Median) })
	better := "higher is better"
	if lowerWins {
		slices.Reverse(b)
		better = "lower is better"
	}
	p := newPanel(b[0].Work+"\n"+better, b[0].Figure, "")
	least, most := b[0].Least, b[0].Most
	var names []string
	for _, m := range b {
		least, most, names = min(least, m.Least), max(most, m.Most), append(names, m.Contender)
	}
	p.Add(b)
	p.NominalY(names...)
	p.Y.Min, p.Y.Max = -0.5, float64(len(b))-0.5
	if p.X.Min, p.X.Max = 0, most/barRoom; most/least > logRange {
		// The longest bar needs room for its label, and the shortest some length.
		logAxis(&p.X, least/2, most*5)
		p.X.Min, p.X.Tick.Label.Font = least/2, textStyle(textSize-2).Font
		p.X.Label.Text += ", log scale"
	}
	return p
}

func (b bars) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	whisker, label := draw.LineStyle{Color: color.Black, Width: 0.75}, textStyle(textSize-1)
	label.YAlign = draw.YCenter
	for i, m := range b {
		middle, half := y(float64(i)), min(y(barWidth/2)-y(0), textSize)
		start, end := x(p.X.Min), x(m.Median)
		c.FillPolygon(barColour(m.Contender), []vg.Point{{X: start, Y: middle - half}, {X: end, Y: middle - half}, {X: end, Y: middle + half}, {X: start, Y: middle + half}})
		c.StrokeLine2(whisker, x(m.Least), middle, x(m.Most), middle)
		for _, tip := range []vg.Length{x(m.Least), x(m.Most)} {
			c.StrokeLine2(whisker, tip, middle-half/2, tip, middle+half/2)
		}
		c.FillText(label, vg.Point{X: x(m.Most) + 3, Y: middle}, short(m.Median))
	}
}

func barColour(contender string) color.Color {
	switch {
	case strings.HasPrefix(contender, "srcp"):
		return blueInk
	case strings.HasPrefix(contender, "bare"):
		return greyInk
	}
	return orangeInk
}
