package examples

import (
	"fmt"
	"slices"
	"strings"
)

func serialProduct(n int) string {
	var sum, weighted int64
	for i := range n {
		for j := range n {
			var element int64
			for k := range n {
				element += int64((i+2*k)%7-2) * int64((3*k+j)%5-1)
			}
			sum, weighted = sum+element, weighted+element*int64(i*n+j)
		}
	}
	return fmt.Sprintf("%dx%[1]d product: sum %d, weighted sum %d\n", n, sum, weighted)
}

func serialHeat(n, steps int) string {
	plate := make([]float64, n*n)
	at := func(i, j int) float64 {
		switch {
		case i < 0:
			return 100
		case i == n || j < 0 || j == n:
			return 0
		}
		return plate[i*n+j]
	}
	for range steps {
		next := make([]float64, n*n)
		for cell := range next {
			i, j := cell/n, cell%n
			next[cell] = (at(i-1, j) + at(i+1, j) + at(i, j-1) + at(i, j+1)) / 4
		}
		plate = next
	}
	var total, highest float64
	for _, cell := range plate {
		total, highest = total+cell, max(highest, cell)
	}
	return fmt.Sprintf("after %d steps: mean %.6f, highest %.6f\n", steps, total/float64(n*n), highest)
}

// serialPaths searches breadth first from the first node of an edge list. Of equal paths it
// takes the one through the earliest node.
func serialPaths(edgeList string) string {
	var nodes []string
	joined := map[[2]string]bool{}
	for line := range strings.Lines(edgeList) {
		ends := strings.Fields(line)
		if ends[0] == "#" {
			continue
		}
		for i, end := range ends {
			if !joined[[2]string{end, end}] {
				nodes = append(nodes, end)
			}
			joined[[2]string{end, end}], joined[[2]string{end, ends[len(ends)-1-i]}] = true, true
		}
	}
	paths := map[string][]string{nodes[0]: {nodes[0]}}
	for length := 1; length < len(nodes); length++ {
		for _, from := range nodes {
			for _, to := range nodes {
				if len(paths[from]) == length && paths[to] == nil && joined[[2]string{from, to}] {
					paths[to] = append(paths[from][:length:length], to)
				}
			}
		}
	}
	var report strings.Builder
	for _, node := range nodes {
		if path := paths[node]; path == nil {
			fmt.Fprintf(&report, "%s: unreachable\n", node)
		} else {
			fmt.Fprintf(&report, "%s: %d (%s)\n", node, len(path)-1, strings.Join(path, " > "))
		}
	}
	return report.String()
}

func serialSort(n int) string {
	keys := make([]uint32, n)
	for i := range keys {
		mixed := uint32(i+1) * 2654435761
		keys[i] = (mixed ^ mixed>>15) * 2246822519
	}
	slices.Sort(keys)
	var sum, weighted uint64
	for i, key := range keys {
		sum, weighted = sum+uint64(key), weighted+uint64(key)*uint64(i)
	}
	return fmt.Sprintf("%d keys: sum %d, weighted sum %d\n", n, sum, weighted)
}

// serialSolution takes x from Gauss and Seidel's method, which has nothing in common with
// conjugate gradients.
func serialSolution(n int) string {
	// Each sweep leaves at most 4/4.25 of the error.
	const sweeps = 600
	x, b := make([]float64, n), make([]float64, n)
	for i := range b {
		b[i] = float64(1 + i%11)
	}
	diagonal := func(i int) float64 { return 4.25 + float64(i%7)/8 }
	others := func(v []float64, i int) float64 { return v[(i+n-1)%n] + v[(i+1)%n] + v[(i+n-n/3)%n] + v[(i+n/3)%n] }
	for range sweeps {
		for i := range x {
			x[i] = (b[i] + others(x, i)) / diagonal(i)
		}
	}
	steps := conjugateSteps(b, func(v []float64, i int) float64 { return diagonal(i)*v[i] - others(v, i) })
	mean := dot(x, slices.Repeat([]float64{1}, n)) / float64(n)
	return fmt.Sprintf("after %d steps: mean %.6f, highest %.6f\n", steps, mean, slices.Max(x))
}

// conjugateSteps counts those that shrink the residual to 1e-10 of b.
func conjugateSteps(b []float64, rowTimes func(v []float64, i int) float64) (steps int) {
	r, p, q := slices.Clone(b), slices.Clone(b), slices.Clone(b)
	for ; dot(r, r) > 1e-20*dot(b, b); steps++ {
		for i := range q {
			q[i] = rowTimes(p, i)
		}
		before := dot(r, r)
		alpha := before / dot(p, q)
		for i := range r {
			r[i] -= alpha * q[i]
		}
		beta := dot(r, r) / before
		for i := range p {
			p[i] = r[i] + beta*p[i]
		}
	}
	return steps
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}
