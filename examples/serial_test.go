package examples

import (
	"fmt"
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
