package topo

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/srcp/srcp/internal/parallel/launcher"
)

type kind string

const (
	array kind = "array"
	mesh  kind = "mesh"
	torus kind = "torus"
	ring  kind = "ring"
	graph kind = "graph"
)

// plain gives a ring and a torus of one dimension the same kind.
func (k kind) plain() kind {
	if k == ring {
		return torus
	}
	return k
}

// notation is a spec as it was written, perhaps with extents or the file left open.
type notation struct {
	kind    kind
	extents []int
	file    string
}

// Parse returns the layout that spec describes, which must have exactly size ranks. If size
// is 0 it comes from spec, which must then have no extent of 0. There are at most 4096 ranks.
func Parse(spec string, size int) (*Layout, error) {
	n, err := parseNotation(spec)
	if err != nil {
		return nil, err
	}
	return n.layout(size)
}

func parseNotation(spec string) (notation, error) {
	word, rest, _ := strings.Cut(strings.TrimSpace(spec), ":")
	n := notation{kind: kind(strings.ToLower(strings.TrimSpace(word)))}
	switch n.kind {
	case graph:
		n.file = strings.TrimSpace(rest)
		return n, nil
	case array, mesh, torus, ring:
	default:
		return n, fmt.Errorf("unknown topology %.80q: write one like array:2x3x4, mesh:4x4, torus:4x4, ring:8 or graph:FILE", spec)
	}
	for text := range strings.SplitSeq(strings.ReplaceAll(strings.ToLower(rest), "×", "x"), "x") {
		if text = strings.TrimSpace(text); !isNumber(text) {
			return n, fmt.Errorf("topology %.80q: after the colon must come whole numbers with x between, as in mesh:4x4 or ring:8", spec)
		}
		extent, err := strconv.Atoi(text)
		if err != nil || extent > launcher.MaxSize {
			return n, tooLarge(spec)
		}
		n.extents = append(n.extents, extent)
	}
	if n.kind == ring && len(n.extents) > 1 {
		return n, fmt.Errorf("topology %.80q: a ring has one dimension; for more, write torus", spec)
	}
	return n, nil
}

func tooLarge(spec string) error {
	return fmt.Errorf("topology %.80q is too large: a job has at most %d ranks", spec, launcher.MaxSize)
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func (n notation) String() string {
	if n.kind == graph {
		return "graph:" + n.file
	}
	return string(n.kind) + ":" + joinExtents(n.extents)
}

func joinExtents(extents []int) string {
	texts := make([]string, len(extents))
	for axis, extent := range extents {
		texts[axis] = strconv.Itoa(extent)
	}
	return strings.Join(texts, "x")
}

func (n notation) layout(size int) (l *Layout, err error) {
	switch {
	case size < 0 || size > launcher.MaxSize:
		return nil, fmt.Errorf("the number of ranks is %d: it must be from 1 to %d", size, launcher.MaxSize)
	case n.kind != graph:
		l, err = n.grid(size)
	case n.file == "":
		err = errors.New(`topology "graph:" names no file: write graph:FILE, in the program or after srcprun --topology`)
	default:
		l, err = readGraph(n.file)
	}
	if err != nil {
		return nil, err
	}
	if size != 0 && l.size != size {
		return nil, fmt.Errorf("topology %q has %d ranks, but the job has %d: start %[2]d, or change the topology", n, l.size, size)
	}
	return l, nil
}

func (n notation) grid(size int) (l *Layout, err error) {
	fixed := 1
	for _, extent := range n.extents {
		if fixed *= max(extent, 1); fixed > launcher.MaxSize {
			return nil, tooLarge(n.String())
		}
	}
	if !slices.Contains(n.extents, 0) {
		return newGrid(n), nil
	}
	if size == 0 {
		return nil, fmt.Errorf("topology %.80q has an extent of 0: give the number of ranks, to fill it in", n)
	}
	dims, err := Dims(size, n.extents...)
	if err != nil {
		return nil, fmt.Errorf("topology %.80q: %w", n, err)
	}
	return newGrid(notation{kind: n.kind, extents: dims}), nil
}
