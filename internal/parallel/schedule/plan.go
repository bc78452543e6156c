package schedule

import (
	"iter"
	"slices"
)

// Plan gives the chunks of a job whose items are alike, in the order in which they are
// handed out. The workers have been measured already, and ask again as they finish.
func Plan(rule Rule, items, unit int, speeds []float64) iter.Seq[int] {
	return func(yield func(int) bool) {
		f := New(Config{Rule: rule, Unit: unit, Attempts: 1}, []Range{{0, items}})
		for _, speed := range speeds {
			w := f.Join("", speed)
			w.Speed, w.Average, w.Last = speed, speed, items
		}
		freeAt := make([]float64, len(speeds))
		for f.state.Remaining > 0 {
			i := slices.Index(freeAt, slices.Min(freeAt))
			w := f.state.Workers[i]
			chunk, _ := f.Assign(0, w)
			w.release()
			if freeAt[i] += float64(chunk.Len()) / speeds[i]; !yield(chunk.Len()) {
				return
			}
		}
	}
}
