// Package testkit holds the assertions, waits and measurements that the tests of
// many packages share. It imports nothing of the project, so any test may use it.
//
// A package's fixture gives short names to those that it calls often:
//
//	var must = testkit.Must
package testkit

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// TB is what [testing.TB] and a property test's rapid.T have in common.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Must ends the test if err is not nil. Unlike [MustAll], it never allocates.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// MustAll ends the test if any of errs is not nil.
func MustAll(t TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%v", err)
	}
}

// Value returns v, or panics with err. It serves where there is no test to end.
func Value[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Equal ends the test if got is not want. The message cuts long values short.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %.2000q, want %.2000q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// ErrorIs ends the test unless err is or wraps want.
func ErrorIs(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

// Contains ends the test unless part is in text.
func Contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q does not mention %q", text, part)
	}
}
