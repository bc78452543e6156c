//go:build linux

package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"text/tabwriter"
)

// cell names one figure of one contender at one kind of work.
type cell struct{ work, contender, figure string }

// table collects repeated measurements.
type table struct {
	// rows are cells without a figure, in the order first seen.
	rows    []cell
	samples map[cell][]float64
	figures map[string][]string // by work
}

func (t *table) add(work, contender string, f figures) {
	if t.samples == nil {
		t.samples, t.figures = map[cell][]float64{}, map[string][]string{}
	}
	if row := (cell{work: work, contender: contender}); !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	for _, figure := range slices.Sorted(maps.Keys(f)) {
		if !slices.Contains(t.figures[work], figure) {
			t.figures[work] = append(t.figures[work], figure)
		}
		c := cell{work, contender, figure}
		t.samples[c] = append(t.samples[c], f[figure])
	}
}

// median is NaN for a cell that was not measured.
func (t *table) median(c cell) float64 {
	return percentile(slices.Sorted(slices.Values(t.samples[c])), 50)
}

// medianRatio divides samples of the same repeat. The machine's speed changes
// from one repeat to the next, and more for some contenders than for others.
func (t *table) medianRatio(of, over cell) float64 {
	ratios := make([]float64, min(len(t.samples[of]), len(t.samples[over])))
	for i := range ratios {
		ratios[i] = t.samples[of][i] / t.samples[over][i]
	}
	slices.Sort(ratios)
	return percentile(ratios, 50)
}

// percentile takes the nearest rank of sorted values.
func percentile(sorted []float64, p float64) float64 {
	if len(sorted) == 0 {
		return math.NaN()
	}
	return sorted[max(0, int(math.Ceil(p/100*float64(len(sorted))))-1)]
}

// print gives each median with the least and greatest sample.
func (t *table) print(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	work := ""
	rows := slices.Clone(t.rows)
	first := func(c cell) int { return slices.IndexFunc(t.rows, func(row cell) bool { return row.work == c.work }) }
	slices.SortStableFunc(rows, func(a, b cell) int { return first(a) - first(b) })
	for _, c := range rows {
		if c.work != work {
			work = c.work
			fmt.Fprintf(w, "\n%s", work)
			for _, figure := range t.figures[work] {
				fmt.Fprintf(w, "\t%s", figure)
			}
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "  %s", c.contender)
		for _, c.figure = range t.figures[work] {
			if samples := t.samples[c]; len(samples) > 0 {
				fmt.Fprintf(w, "\t%s (%s–%s)", short(t.median(c)), short(slices.Min(samples)), short(slices.Max(samples)))
			} else {
				fmt.Fprint(w, "\t")
			}
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w)
	_ = w.Flush()
}

// short gives three significant digits, and no exponent to a large number.
func short(x float64) string {
	if math.Abs(x) >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}
