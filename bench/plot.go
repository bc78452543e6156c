//go:build linux

package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	imagedraw "image/draw"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// Pictures are 900 pixels wide.
const (
	pictureWidth, pictureDPI = 675, 96
	textSize, captionHeight  = 10, 24
)

// The inks are Okabe and Ito's, which the colour-blind can tell apart.
var (
	blueInk, orangeInk, greyInk = color.RGBA{0, 114, 178, 255}, color.RGBA{230, 159, 0, 255}, color.RGBA{150, 150, 150, 255}
	inks                        = []color.RGBA{blueInk, {86, 180, 233, 255}, {0, 158, 115, 255}, {213, 94, 0, 255}, orangeInk, {204, 121, 167, 255}, greyInk, {0, 0, 0, 255}}
)

// picture is panels side by side. It has none if there is nothing to show.
type picture struct {
	panels []*plot.Plot
	height vg.Length
	note   string
}

// writePlots draws each picture whose suite is in the results.
func writePlots(folder string, all *results) error {
	for name, p := range map[string]picture{
		"speed.png":   speedPicture(all.Suites["speed"]),
		"sweep.png":   sweepPicture(all.Suites["models"]),
		"latency.png": latencyPicture(all.Suites["latency"]),
	} {
		if len(p.panels) == 0 {
			continue
		}
		machine := fmt.Sprintf("%s, %d cores, Linux %s, %s, %s. Medians of %d runs.", all.Processor, all.Cores, all.Kernel, all.Go, all.Network, all.Repeats)
		if err := p.write(filepath.Join(folder, name), machine); err != nil {
			return err
		}
	}
	return nil
}

func (p picture) write(path, machine string) error {
	canvas := vgimg.NewWith(vgimg.UseWH(pictureWidth, p.height), vgimg.UseDPI(pictureDPI))
	whole := draw.New(canvas)
	whole.FillText(textStyle(textSize-1), vg.Point{X: 6, Y: 6}, p.note+"\n"+machine)
	tiles := draw.Tiles{Rows: 1, Cols: len(p.panels), PadX: 14, PadLeft: 6, PadRight: 12, PadTop: 6, PadBottom: captionHeight + 12}
	for i, panel := range p.panels {
		panel.Draw(tiles.At(whole, i, 0))
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, paletted(canvas.Image())); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o644)
}

// paletted keeps only tints of the inks, which makes the file much smaller.
func paletted(full image.Image) image.Image {
	const tints = 12
	palette := color.Palette{color.White}
	for _, ink := range inks {
		for tint := range tints {
			mix := func(c uint8) uint8 { return c + uint8(int(255-c)*tint/tints) }
			palette = append(palette, color.RGBA{mix(ink.R), mix(ink.G), mix(ink.B), 255})
		}
	}
	small := image.NewPaletted(full.Bounds(), palette)
	imagedraw.Draw(small, small.Rect, full, image.Point{}, imagedraw.Src)
	return small
}

func textStyle(size font.Length) text.Style {
	return text.Style{Color: color.Black, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}, Handler: plot.DefaultTextHandler}
}

func newPanel(title, xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, xLabel, yLabel
	p.Title.TextStyle.Font, p.Title.Padding = textStyle(textSize+2).Font, 6
	for _, style := range []*text.Style{&p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label, &p.Legend.TextStyle} {
		style.Font = textStyle(textSize).Font
	}
	return p
}

// logAxis has a label at each power of ten.
func logAxis(axis *plot.Axis, least, most float64) {
	var ticks plot.ConstantTicks
	first := int(math.Floor(math.Log10(least)))
	for power := first; math.Pow10(power) <= most; power++ {
		ticks = append(ticks, plot.Tick{Value: math.Pow10(power), Label: short(math.Pow10(power))})
	}
	axis.Min, axis.Max, axis.Scale, axis.Tick.Marker = math.Pow10(first), most, plot.LogScale{}, ticks
}

// find returns a figure of each contender at a work, if a log axis can show it.
func (s suiteResult) find(work, figure string) []measurement {
	return slices.DeleteFunc(slices.Clone(s.Measurements), func(m measurement) bool {
		return m.Work != work || m.Figure != figure || m.Least <= 0
	})
}
