package testkit

import (
	"context"
	"testing"
	"time"
)

// Within returns a context that ends after limit, or in the test's cleanup.
// Unlike t.Context, it can also be used by cleanups.
func Within(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	t.Cleanup(cancel)
	return ctx
}

// Poll waits for conditions by checking them once in each Interval.
type Poll struct{ Interval, Limit time.Duration }

// Until returns when holds is true, and ends the test if Limit passes first.
func (p Poll) Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(p.Interval) {
		if time.Since(start) > p.Limit {
			t.Fatalf("gave up waiting after %v: %s", p.Limit, what)
		}
	}
}

// Receive returns the next value from c, and ends the test if limit passes first.
func Receive[T any](t testing.TB, c <-chan T, limit time.Duration) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(limit):
		t.Fatalf("received nothing in %v", limit)
	}
	return value
}
