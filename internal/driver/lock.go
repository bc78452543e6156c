package driver

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Lock is a mutex whose holder can let others in during a long job. Go's own
// would let a holder that unlocks and locks again keep them out for a millisecond.
type Lock struct {
	sync.Mutex
	// waiting is only a hint, and orders nothing.
	waiting atomic.Int32
}

// Lock is sync.Mutex's.
func (l *Lock) Lock() {
	if !l.TryLock() {
		l.wait()
	}
}

func (l *Lock) wait() {
	l.waiting.Add(1)
	l.Mutex.Lock()
	l.waiting.Add(-1)
}

// giveWay releases the lock for a moment if anyone is waiting for it, and reports
// whether it did.
func (l *Lock) giveWay() bool {
	if l.waiting.Load() == 0 {
		return false
	}
	l.Unlock()
	runtime.Gosched()
	l.Lock()
	return true
}
