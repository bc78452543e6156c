package rpc

import (
	"context"
	"sync"
)

// waiter is a condition variable for one goroutine, whose wait a context can end. It belongs to the side's lock.
type waiter struct {
	wakeup chan struct{}
	asleep bool
	// place is its index among a client's followers, plus one.
	place int
}

func (w *waiter) wake() {
	if w.asleep {
		w.asleep = false
		w.wakeup <- struct{}{}
	}
}

// sleep releases mu meanwhile.
func (w *waiter) sleep(ctx context.Context, mu *sync.Mutex) {
	if w.wakeup == nil {
		w.wakeup = make(chan struct{}, 1)
	}
	w.asleep = true
	mu.Unlock()
	woken := true
	if done := ctx.Done(); done == nil {
		<-w.wakeup
	} else {
		select {
		case <-w.wakeup:
		case <-done:
			woken = false
		}
	}
	if mu.Lock(); !woken {
		w.wake()
		<-w.wakeup
	}
}
