package engine

import (
	"math"
	"time"
)

// Time is a reading of the caller's monotonic clock, in nanoseconds.
type Time int64

// Never is later than any deadline.
const Never Time = math.MaxInt64

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// position is an offset in one direction's ordered bytes.
type position int64

// number is a packet number. Every packet of a session takes the next one.
type number int64

// span is the bytes from start up to end.
type span struct{ start, end position }

func (s span) size() int { return int(s.end - s.start) }
