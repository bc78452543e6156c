// Package schedule decides which worker of a task farm gets which items. It has no I/O, clock
// or goroutine, so the real farm and the simulator run the same code. docs/farm.md gives the rules.
package schedule

import "time"

// State is all that a Rule sees.
type State struct {
	// Items is how many there were to do at the start, and Remaining how many are not handed out.
	Items, Remaining int
	// Unit is the least chunk.
	Unit int
	// Issued counts the chunks so far.
	Issued  int
	Batch   Batch
	Workers []*Worker
}

// Batch is a round of factoring: chunks of about Size, until Left items are gone.
type Batch struct{ Size, Left int }

// Worker is one core of one machine. Times are since the start of the job.
type Worker struct {
	// Machine names the workers that would fail alike.
	Machine string
	// Declared is its speed as its owner gave it, in any unit.
	Declared float64
	// Itemwise is set if it reports items as it finishes them, and can give back those it has not started.
	Itemwise bool

	// Chunks counts those that it has been given, and Last is the size of the last that it finished.
	Chunks, Last int
	// Speed is in items a second over that chunk, or zero. Average is over all its chunks,
	// of which the nth has weight n.
	Speed, Average float64
	// Quickest is the least time that any has taken: at most the cost of starting one, and a unit's.
	Quickest time.Duration

	// Condition is the driver's to set, with each result and about every second.
	Condition
	// Heating is the degrees a second that it gained over its last chunk.
	Heating float64

	history
}

// Condition is what a worker's sensors say. The zero value is that of a machine with none.
type Condition struct {
	// Paused is set while the worker is past one of its owner's limits, or rests to stay within them.
	Paused bool
	// Headroom is the degrees left below the nearest limit, if HasSensor.
	HasSensor bool
	Headroom  float64
	// Charge is the part of its battery that is left above the owner's floor, if OnBattery.
	OnBattery bool
	Charge    float64
}

// Range is the items from From up to, but not including, To.
type Range struct{ From, To int }

// Len returns the number of items.
func (r Range) Len() int { return r.To - r.From }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
