package topo

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/graph/formats/dot"
	"gonum.org/v1/gonum/graph/formats/dot/ast"
)

var (
	escapeDOT   = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	unescapeDOT = strings.NewReplacer(`\\`, `\`, `\"`, `"`, "\\\n", "")
	// syntaxError matches gonum's message, whose type is not exported.
	syntaxError = regexp.MustCompile(`(?s)^(\d+):\d+: error: (.*)`)
)

// WriteDOT writes the nodes, in order of rank, and the edges in Graphviz's DOT. As a graph file,
// that gives the same ranks, names and neighbours, unless it is past the limit on size.
func (l *Layout) WriteDOT(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "graph {")
	ids := make([]string, l.size)
	for rank := range ids {
		if ids[rank] = l.Name(rank); l.names != nil {
			ids[rank] = `"` + escapeDOT.Replace(ids[rank]) + `"`
		}
		fmt.Fprintf(out, "\t%s;\n", ids[rank])
	}
	for rank, id := range ids {
		for _, other := range l.Neighbours(rank) {
			if other > rank {
				fmt.Fprintf(out, "\t%s -- %s;\n", id, ids[other])
			}
		}
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}

func nameInDOT(id string) string {
	switch {
	case len(id) < 2:
	case id[0] == '"':
		return unescapeDOT.Replace(id[1 : len(id)-1])
	case id[0] == '<':
		return id[1 : len(id)-1]
	}
	return id
}

func readDOT(g *graphBuilder, text string) error {
	text = rewriteDOT(text)
	s, err := surveyDOT(text)
	if err != nil {
		return err
	}
	// The parser ends a comment only at a line's end.
	file, err := dot.ParseString(strings.TrimRight(text, "\n") + "\n")
	if err != nil {
		if parts := syntaxError.FindStringSubmatch(err.Error()); parts != nil {
			line, _ := strconv.Atoi(parts[1])
			return mistake(min(line, s.lastLine), "this is not valid DOT: %.200s", parts[2])
		}
		// The parser makes one other check, and gives no line for it.
		return mistake(s.arrowLine, `a graph's edges are written "--": for "->", start the file with "digraph"`)
	}
	if len(file.Graphs) > 1 {
		return mistake(s.secondGraphLine, "a second graph starts here: keep one in each file")
	}
	_, err = dotWalker{g, s.nodeLines}.statements(file.Graphs[0].Stmts)
	return err
}

// A dotWalker's methods add what they find to the graph, and return the nodes that it mentions.
type dotWalker struct {
	graph *graphBuilder
	lines map[string]int
}

func (w dotWalker) statements(statements []ast.Stmt) (all []int, err error) {
	for _, statement := range statements {
		var nodes []int
		switch s := statement.(type) {
		case *ast.NodeStmt:
			nodes, err = w.vertex(s.Node)
		case *ast.Subgraph:
			nodes, err = w.vertex(s)
		case *ast.EdgeStmt:
			nodes, err = w.chain(&ast.Edge{Vertex: s.From, To: s.To})
		}
		if err != nil {
			return nil, err
		}
		all = append(all, nodes...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

func (w dotWalker) chain(edge *ast.Edge) (all []int, err error) {
	var previous []int
	for ; edge != nil; edge = edge.To {
		nodes, err := w.vertex(edge.Vertex)
		if err != nil {
			return nil, err
		}
		w.graph.join(previous, nodes)
		all, previous = append(all, nodes...), nodes
	}
	return all, nil
}

func (w dotWalker) vertex(vertex ast.Vertex) ([]int, error) {
	switch v := vertex.(type) {
	case *ast.Subgraph:
		return w.statements(v.Stmts)
	case *ast.Node:
		name := nameInDOT(v.ID)
		i, err := w.graph.add(name, max(w.lines[name], 1))
		return []int{i}, err
	}
	return nil, nil
}
