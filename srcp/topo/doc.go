// Package topo gives each rank of a parallel job its place among the others, and ready
// channels to its neighbours, from one line of notation:
//
//	t, err := topo.Init(ctx, "mesh:0x0", mpi.Config{})
//	east, err := t.Channel("east")
//	err = topo.Send(east, column)
//	err = t.Finalize()
//
// # Notation
//
//	array:2x3x4  channels to every rank along each axis
//	mesh:4x4     channels to the nearest ranks
//	torus:4x4    a mesh that wraps round
//	ring:8       a torus of one dimension
//	graph:FILE   the edges in a file
//
// All but graphs are grids. A grid has any number of dimensions, and its ranks are
// row-major: the last coordinate changes fastest. An extent of 0 is filled in by [Dims].
//
// # Graph files
//
// A file is UTF-8, or UTF-16 with a byte order mark, of at most 4 MiB. Edges count both ways.
// Repeating one, or joining a node to itself, adds nothing. A mistake is reported with its line.
//
// Nodes are all numbers or all names. Numbers are ranks, so they run from 0 without a gap;
// 07 is 7. Names are ranked in order of first appearance.
//
// An edge list has one edge, or one node, on each line:
//
//	# Comments start with #, // or %.
//	Leeds York
//	York, "King's Lynn"
//	Leeds -- Hull -- York
//	Lundy
//
// Spaces, tabs, commas or semicolons part the two nodes, or one of --, ->, <-> and a lone -,
// which may also form chains. 0-1 is an edge, but a-b alone on a line is refused, unless an
// edge shows it to be a name. A name needs double quotes unless it is of letters, digits and
// _ . - : / @ +. Further columns, such as a weight, are ignored if they are numbers or have
// headings. A first line of usual headings, such as "source,target" or "from to", is skipped
// unless they are nodes elsewhere. Likely typing mistakes are refused: a lone node beside an
// empty cell, and names that differ only in case, in Unicode form or by a final full stop.
//
// A file is in Graphviz's DOT if it starts as DOT does, or is named *.dot or *.gv. It holds one
// graph or digraph. Ports and attributes are ignored. A subgraph at the end of an edge stands
// for the nodes between its braces, and subgraphs nest at most 32 deep.
package topo
