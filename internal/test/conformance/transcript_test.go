//go:build linux

package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

// transcript is one rank's results, a line each, starting with the name of the call.
type transcript []string

type element interface{ int64 | float64 }

// longestInFull is the most elements that a line lists. More become a digest.
const longestInFull = 32

func (t *transcript) add(format string, args ...any) { *t = append(*t, fmt.Sprintf(format, args...)) }

// exactly gives the bits of values, as the oracle's record does.
func exactly[T element](values []T) string {
	var text strings.Builder
	var digest uint64
	_, isFloat := any(values).([]float64)
	for _, value := range values {
		bits := uint64(int64(value))
		if isFloat {
			bits = math.Float64bits(float64(value))
		}
		digest = (digest ^ digest>>29 ^ bits) * 0x9e3779b97f4a7c15
		if len(values) <= longestInFull {
			fmt.Fprintf(&text, " %x", bits)
		}
	}
	if len(values) > longestInFull {
		return fmt.Sprintf(" digest %x", digest)
	}
	return text.String()
}

// compare reports the first few differences, and any required call that has no result.
func compare(ours, theirs transcript, required []string) error {
	const mostDifferences = 5
	var errs []error
	for i := 0; i < min(len(ours), len(theirs)) && len(errs) < mostDifferences; i++ {
		if ours[i] != theirs[i] {
			errs = append(errs, fmt.Errorf("got %q, but Open MPI has %q", ours[i], theirs[i]))
		}
	}
	if len(ours) != len(theirs) {
		errs = append(errs, fmt.Errorf("got %d results, but Open MPI has %d", len(ours), len(theirs)))
	}
	for _, call := range required {
		if !slices.ContainsFunc(theirs, func(line string) bool { return strings.HasPrefix(line, call+" ") }) {
			errs = append(errs, fmt.Errorf("there is no result of %s", call))
		}
	}
	return errors.Join(errs...)
}

func TestCompareNoticesAnyDifferenceOrGap(t *testing.T) {
	whole := transcript{"Bcast of 1: 5", "Gather of 1: 6"}
	for name, c := range map[string]struct{ ours, theirs transcript }{
		"same":           {whole, whole},
		"different":      {transcript{whole[0], "Gather of 1: 7"}, whole},
		"ours short":     {whole[:1], whole},
		"ours long":      {slices.Repeat(whole, 2), whole},
		"both cut short": {whole[:1], whole[:1]},
		"both empty":     {},
	} {
		if err := compare(c.ours, c.theirs, []string{"Bcast", "Gather"}); (err == nil) != (name == "same") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEveryElementAndItsPlaceShowInALine(t *testing.T) {
	for _, n := range []int{longestInFull, longestInFull + 1} {
		original := quarters(0, n)
		for i := range original {
			changed := slices.Clone(original)
			changed[i] = -changed[i]
			if exactly(changed) == exactly(original) {
				t.Errorf("a change to element %d of %d does not show", i, n)
			}
		}
		if exactly(slices.Concat(original[1:], original[:1])) == exactly(original) {
			t.Errorf("the order of %d elements does not show", n)
		}
	}
}
