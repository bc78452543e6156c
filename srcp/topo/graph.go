package topo

import (
	"cmp"
	"fmt"
	"io"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/srcp/srcp/internal/parallel/launcher"
)

// maxGraphFile holds about a hundred edges for each rank of the largest job, and is still read quickly.
const maxGraphFile = 4 << 20

// mistake describes a fault in a graph file. With the file's name in front, it is in the form
// that editors understand.
func mistake(line int, format string, args ...any) error {
	return fmt.Errorf("%d: %s", line, fmt.Sprintf(format, args...))
}

func readGraph(name string) (*Layout, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, fmt.Errorf("graph file %q: %w", name, err)
	}
	text, err := readText(name)
	if err != nil {
		return nil, fmt.Errorf("graph file: %w", err)
	}
	l, err := parseGraph(text, filepath.Ext(name))
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	l.spec.file = path
	return l, nil
}

func readText(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	limited := &io.LimitedReader{R: file, N: maxGraphFile + 1}
	text, err := io.ReadAll(transform.NewReader(limited, encoding.BOMOverride(transform.Nop)))
	if limited.N == 0 {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", name, maxGraphFile>>20)
	}
	return string(text), err
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func parseGraph(text, extension string) (*Layout, error) {
	text = lineEnds.Replace(text)
	read := readEdgeList
	if isDOT(text, extension) {
		read = readDOT
	}
	g := &graphBuilder{index: map[string]int{}}
	if err := read(g, text); err != nil {
		return nil, err
	}
	return g.layout()
}

// A graphBuilder gathers nodes and edges. Until all are known, it refers to nodes by order of appearance.
type graphBuilder struct {
	nodes []*node
	index map[string]int
}

type node struct {
	name string
	line int
	// joined has a bit for each neighbour, so that DOT's edges between whole subgraphs are cheap.
	joined big.Int
}

var decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]\d+)?$`)

func isUnreadable(r rune) bool { return r == unicode.ReplacementChar || unicode.IsControl(r) }

// add returns the index of a node, which may be new.
func (g *graphBuilder) add(name string, line int) (int, error) {
	if isNumber(name) {
		name = cmp.Or(strings.TrimLeft(name, "0"), "0")
	}
	if i, known := g.index[name]; known {
		return i, nil
	}
	switch {
	case name == "":
		return 0, mistake(line, "a node has an empty name")
	case strings.ContainsFunc(name, isUnreadable):
		return 0, mistake(line, "%.40q is not plain text: remove control characters, and save the file as UTF-8", name)
	case !isNumber(name) && decimal.MatchString(name):
		return 0, mistake(line, "%.40q is not a rank: write a whole number from 0, or a name", name)
	case len(g.nodes) == launcher.MaxSize:
		return 0, mistake(line, "%.40q is one node too many: a job has at most %d ranks", name, launcher.MaxSize)
	}
	g.index[name] = len(g.nodes)
	g.nodes = append(g.nodes, &node{name: name, line: line})
	return len(g.nodes) - 1, nil
}

// join adds an edge from each of these to each of those.
func (g *graphBuilder) join(these, those []int) {
	var set big.Int
	for _, i := range those {
		set.SetBit(&set, i, 1)
	}
	for _, i := range these {
		g.nodes[i].joined.Or(&g.nodes[i].joined, &set)
	}
}

func (g *graphBuilder) layout() (*Layout, error) {
	size := len(g.nodes)
	if size == 0 {
		return nil, mistake(1, `the graph has no nodes: write one edge on each line, such as "0 1"`)
	}
	l := &Layout{spec: notation{kind: graph}, size: size, edges: make([][]int, size)}
	byRank, err := g.rank()
	if err != nil {
		return nil, err
	}
	for rank, i := range byRank {
		if name := g.nodes[i].name; !isNumber(name) {
			l.names = append(l.names, name)
		}
		for other, j := range byRank[:rank] {
			if g.nodes[i].joined.Bit(j)|g.nodes[j].joined.Bit(i) != 0 {
				l.edges[rank], l.edges[other] = append(l.edges[rank], other), append(l.edges[other], rank)
			}
		}
	}
	return l, nil
}

// rank returns the index of each rank's node.
func (g *graphBuilder) rank() ([]int, error) {
	var numbers, names []*node
	for _, n := range g.nodes {
		if isNumber(n.name) {
			numbers = append(numbers, n)
		} else {
			names = append(names, n)
		}
	}
	switch {
	case len(numbers) == 0 || len(names) == 0:
	case len(names) <= len(numbers) || names[len(names)-1].line < numbers[0].line && len(names) <= 2:
		return nil, mistake(names[0].line, "%.40q is a name, but other nodes are numbers, such as %.40s on line %d: use only one sort, and put # before a heading",
			names[0].name, numbers[0].name, numbers[0].line)
	default:
		return nil, mistake(numbers[0].line, "%.40s is a number, but other nodes are names, such as %.40q on line %d: use only one sort",
			numbers[0].name, names[0].name, names[0].line)
	}
	byRank := make([]int, len(g.nodes))
	for rank := range byRank {
		i, found := rank, true
		if len(numbers) > 0 {
			i, found = g.index[strconv.Itoa(rank)]
		}
		if !found {
			return nil, gap(rank, numbers)
		}
		byRank[rank] = i
	}
	return byRank, nil
}

// gap blames the first number above a missing one.
func gap(missing int, numbers []*node) error {
	value := func(n *node) int {
		v, _ := strconv.Atoi(n.name) // Too large a number gives the largest.
		return v
	}
	above := slices.DeleteFunc(numbers, func(n *node) bool { return value(n) < missing })
	next := slices.MinFunc(above, func(a, b *node) int { return cmp.Compare(value(a), value(b)) })
	return mistake(next.line, "there is a node %.40s but no node %d, and numbers are ranks: number the nodes from 0 without gaps, "+
		"give them names such as n%.40[1]s, or put %[2]d on a line by itself if it has no neighbours", next.name, missing)
}
