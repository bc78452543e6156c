package topo_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/srcp/srcp/srcp/mpi"
	"github.com/srcp/srcp/srcp/topo"
)

const numbered, named = "0[1] 1[0 2] 2[1]", "a[1] b[0 2] c[1]"

var soundGraphs = map[string]string{
	"2 1\n1 0":                                     numbered,
	"0\t1\r\n\r\n1 , 2\r\n":                        numbered,
	"0;1;;\r1;2;;\r;;;\r":                          numbered,
	"# a\n% b\n// c\n0 1# d\n1 2 // e":             numbered,
	"0-1\n1 - 2":                                   numbered,
	"00 01\n1 02\n2 1\n2 2":                        numbered,
	"\ufeffSource,Target\n\"0\",\"1\"\n1,2":        numbered,
	"to from\n0 1\nto from\n1 2":                   numbered,
	"\xff\xfe0\x00 \x001\x00\n\x001\x00 \x002\x00": numbered,
	"digraph { 2 -> 1 -> \"0\" }":                  numbered,
	"from,to\na,b\nc,b":                            named,
	"a--b->c":                                      named,
	"a <-> b;\nb -- c;":                            named,
	"/* { */ strict graph G\n{ rankdir=LR; node [shape=box]; a:p:n -- b [label=\"}\"]; subgraph s { b -- <c> } } // end": named,
	"graph { {a b} -- {c {d}} }":                       "a[2 3] b[2 3] c[0 1] d[0 1]",
	"0 1 {}\n1 2 {'weight': 3, 'name': \"it's {so}\"}": numbered,
	"a,b,{}\nb,c,{'w': 1}\n":                           named,
	"0 1\n1 2 0.5":                                     numbered,
	"0 1 2\n1 2 1e-3\n":                                numbered,
	"0 1 2\n1 2 1\n":                                   numbered,
	"a\tb\t-1\t1700000000\nc\tb\t7\t1700000001":        named,
	"0;1;0,5\n1;2;1,5":                                 numbered,
	"u,v,cost\n0,1,2\n1,2,1":                           numbered,
	"# by Gephi\nSource,Target,Type,Label,Weight\na,b,Directed,,1.0\n\nb,c,Undirected,\"x, (y)\",2\n,,,,\n": named,
	",source,target,weight\n0,2,1,5\n1,1,0,5\n":                                                             numbered,
	"weight  from  to \n3  a  b\n4  b  c ":                                                                  named,
	"from\tto\tnote\nNew York\tBoston\t":                                                                    "New York[1] Boston[0]",
	`graph { a [label="x" + "y" + "z"]; a -- "b" -- "" + /* */ "c" }`:                                       named,
	"graph { a, b [color=red, w=1]; b -- a:n, c }":                                                          named,
	"digraph { a, b -> c, d }":                                                                              "a[2 3] b[2 3] c[0 1] d[0 1]",
	"graph { label=\"\xe9\"; a [label=\"\xe9\"]; a -- b -- c }":                                             named,
	"graph { charset=latin1; Z\xfcrich -- \"Gen\xe8ve\" }":                                                  "Zürich[1] Genève[0]",
	"graph { a -- A }":           "a[1] A[0]",
	"source target\ntarget sink": "source[1] target[0 2] sink[1]",
	"graph tree":                 "graph[1] tree[0]",
	"1 2\n0":                     "0[] 1[2] 2[1]",
	"n-1\nn-2 n-1\n\"n-3\"":      "n-1[1] n-2[0] n-3[]",
	`"a ""b"" #\", Zürich`:       `a "b" #\[1] Zürich[0]`,
	"10.0.0.1 10.0.0.2":          "10.0.0.1[1] 10.0.0.2[0]",
}

var faultyGraphs = map[string]string{
	"# nothing":                   "1: the graph has no nodes",
	"source,target":               "1: the graph has no nodes",
	"2 3\n1 2":                    "2: there is a node 1 but no node 0",
	"0 1\n1 99999999999999999999": "2: there is a node 99999999999999999999 but no node 2",
	"a b c\nb c":                  `1: "c" is a third column`,
	"a,b\na,Room 5":               `2: "5" is a third column`,
	"from to\n1 0 1\n2 1 2":       `2: "1" is a third column`,
	"0 1 2\n1 2\n2":               "1: this could be an edge with a weight",
	"0 1 3\n1 0 2\n2 1 3\n3 0 2":  "1: this could be an edge with a weight",
	"0 1 0\n1 0 1\n0 1 0":         "1: this could be an edge with a weight",
	"#\nfrom,to,w\na,,1":          "3: an edge needs a node under both",
	"from,to,w\nSmith, J,b,1":     "2: there are 4 columns",
	"graph {\n\"a\" +\n\"b\" --\n\"Z\xfcrich\" }": "4: ",
	"New York,Boston":                   `1: "Boston" is a third column`,
	"left,right\n0,0":                   `1: "left" is a name`,
	"0 1\n1 2O":                         `2: "2O" is a name`,
	"a b\nb c\nc 1":                     "3: 1 is a number",
	"0 1\n1 -2":                         `2: "-2" is not a rank`,
	"0.0e+00 1.0e+00":                   `1: "0.0e+00" is not a rank`,
	"Towns\nfrom,to\na,b":               "1: this comes before the headings",
	"a b\nb-c":                          `2: "b-c" could be an edge`,
	"a b\r\nb --":                       `2: the edge from "b" has no other end`,
	"0,1\n1,#N/A":                       `2: the edge from "1" has no other end`,
	"-> b":                              `1: "->" needs a node on each side`,
	"a: b":                              `1: "a:" is not a node`,
	"n#1 n#2":                           "1: unexpected '#'",
	"a \"b":                             "1: a quotation mark is not closed",
	"a b\nb Z\xfcrich":                  "2: this is not plain text",
	"Leeds York\nyork Hull":             `2: "york" looks like "York" on line 1`,
	"\u00e9 a\na e\u0301":               "2: \"e\u0301\" looks like",
	"graph {\na -- b\nb -- ;\n}":        "3: this is not valid DOT",
	"graph {\na -- b\n\n":               "2: this is not valid DOT",
	"digraph G\na -> b":                 "2: this is not valid DOT",
	"graph {\n// ->\na -> b }":          "3: a graph's edges",
	"graph { a }\ngraph { b }":          "2: a second graph",
	"graph {\n0 [w=2]\n0 -- 2 }":        "3: there is a node 2 but no node 1",
	"graph {\n\"\" }":                   "2: a node has an empty name",
	"graph\n" + strings.Repeat("{", 99): "2: subgraphs nest",
}

func TestGraphFiles(t *testing.T) {
	dir := t.TempDir()
	for text, want := range soundGraphs {
		l := parse(t, graphFile(t, dir, text), 0)
		must(t, equal(fmt.Sprintf("%q", text), describe(l), want))
		survivesDOT(t, dir, l)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	dir := t.TempDir()
	for text, want := range faultyGraphs {
		_, err := topo.Parse(graphFile(t, dir, text), 0)
		if err := says(err, "net:"+want); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestGraphLimits(t *testing.T) {
	dir := t.TempDir()
	var star strings.Builder
	for rank := range 4096 {
		fmt.Fprintln(&star, 0, rank)
	}
	must(t, equal("the hub's degree", len(parse(t, graphFile(t, dir, star.String()), 4096).Neighbours(0)), 4095))
	_, tooMany := topo.Parse(graphFile(t, dir, star.String()+"0 4096"), 0)
	_, tooLong := topo.Parse(graphFile(t, dir, "0"+strings.Repeat("\n", 4<<20)), 0)
	must(t, says(tooMany, `:4097: "4096" is one node too many`), says(tooLong, "limit of 4 MiB"))
}

func TestAGraphIsFoundAgainFromAnyDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	spec := parse(t, graphFile(t, ".", "a b\nb c"), 0).String()
	t.Chdir(t.TempDir())
	l := parse(t, spec, 3)
	must(t, equal("the graph", describe(l), named),
		equal("c", fmt.Sprint(l.Lookup("c")), "2 true"), equal("d", fmt.Sprint(l.Lookup("d")), fmt.Sprint(mpi.NoRank, false)))
}

func FuzzGraphFile(f *testing.F) {
	for _, graphs := range []map[string]string{soundGraphs, faultyGraphs} {
		for text := range graphs {
			f.Add(text)
		}
	}
	dir, hasLine := f.TempDir(), regexp.MustCompile(`net:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := topo.Parse(graphFile(t, dir, text), 0); err == nil {
			survivesDOT(t, dir, l)
		} else if !hasLine.MatchString(err.Error()) {
			t.Fatalf("no line in %q", err)
		}
	})
}

func FuzzSpec(f *testing.F) {
	f.Add("mesh:0x3", 6)
	f.Add("ring:8", 0)
	f.Fuzz(func(t *testing.T, spec string, size int) {
		if strings.Contains(strings.ToLower(spec), "graph") {
			return // It would name some file.
		}
		if l, err := topo.Parse(spec, size); err == nil {
			must(t, equal("Dims", parse(t, l.String(), l.Size()).Dims(), l.Dims()))
		}
	})
}
