package topo

import (
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

// This file reads edge lists that have further columns, such as a weight, which are ignored.

// maxHeadings is how many columns are searched for those of the two nodes.
const maxHeadings = 32

var (
	// edgeData is what networkx writes after each edge.
	edgeData = regexp.MustCompile(`[\s,;]+\{('.*)?\}\s*$`)
	quantity = regexp.MustCompile(`(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|nan)$`)
)

// readTable reads a file whose first line names three columns or more, of which two are the nodes'.
// It returns nil for any other.
func readTable(text string) ([]row, error) {
	skipped, headings := 0, ""
	for line := range strings.Lines(text) {
		if headings = strings.TrimSpace(line); headings != "" && !startsComment(headings) {
			break
		}
		text, skipped, headings = text[len(line):], skipped+1, ""
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comment, reader.FieldsPerRecord, reader.Comma = '#', -1, ' '
	if at := strings.IndexAny(headings, ",;\t"); at >= 0 {
		reader.Comma = rune(headings[at])
	}
	reader.TrimLeadingSpace = reader.Comma != '\t'
	names, err := readCells(reader)
	from, to, found := nodeColumns(names)
	if err != nil || len(names) < 3 || !found {
		return nil, nil //nolint:nilerr // It is no table, and the caller finds any fault.
	}
	rows := []row{}
	for {
		cells, err := readCells(reader)
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, mistake(skipped+bad.StartLine, "%v", bad.Err)
		} else if errors.Is(err, io.EOF) {
			return rows, nil
		}
		line, _ := reader.FieldPos(0)
		switch line += skipped; {
		case strings.Join(cells, "") == "", slices.Equal(cells, names):
		case len(cells) > len(names):
			return nil, mistake(line, "there are %d columns, but %d headings: put double quotes round a cell with %q in it", len(cells), len(names), reader.Comma)
		case len(cells) <= max(from, to) || cells[from] == "" || cells[to] == "":
			return nil, mistake(line, "an edge needs a node under both %q and %q", names[from], names[to])
		default:
			rows = append(rows, row{line: line, names: []string{cells[from], cells[to]}})
		}
	}
}

func readCells(reader *csv.Reader) ([]string, error) {
	cells, err := reader.Read()
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	if last := len(cells) - 1; reader.Comma == ' ' && last > 0 && cells[last] == "" {
		cells = cells[:last]
	}
	return cells, err
}

func nodeColumns(names []string) (from, to int, found bool) {
	names = names[:min(len(names), maxHeadings)]
	for from = range names {
		for to = range names {
			if nodeHeadings.MatchString(names[from] + " " + names[to]) {
				return from, to, true
			}
		}
	}
	return 0, 0, false
}

// checkFurtherColumns makes sure that those of a list are numbers, and that it cannot be another kind of
// file. It leaves out a first row that shows itself to be headings by having words above those numbers.
func checkFurtherColumns(rows []row) ([]row, error) {
	wide := slices.IndexFunc(rows, func(r row) bool { return r.further != nil })
	if wide < 0 {
		return rows, nil
	}
	first := rows[0]
	isWord := func(cell string) bool { return !quantity.MatchString(cell) }
	differs := func(r row) bool { return len(r.further) != len(first.further) }
	mentions := func(r row) bool {
		return slices.Contains(r.names, first.names[0]) || slices.Contains(r.names, first.names[1])
	}
	if wide == 0 && len(rows) > 1 && !first.mixed && slices.ContainsFunc(first.further, isWord) && !slices.ContainsFunc(rows, differs) &&
		!slices.ContainsFunc(rows[1:], mentions) && !slices.ContainsFunc(rows[1].further, isWord) {
		first, rows = row{}, rows[1:]
	}
	for _, r := range rows {
		if r.further != nil && (r.mixed || slices.ContainsFunc(r.further, isWord) || first.looksLikeHeadings() && first.further == nil) {
			return nil, mistake(r.line, "%.40q is a third column, which must be a number or have a heading: "+
				"write one edge on each line, put double quotes round a name with spaces, and # before a title", r.further[0])
		}
	}
	if first.names != nil && (mayBeMatrix(rows) || mayListNeighbours(rows)) {
		return nil, mistake(rows[wide].line, "this could be an edge with a weight, or a row of an adjacency list or matrix: "+
			"write one edge on each line, or put headings such as \"source target weight\" on the first")
	}
	return rows, nil
}

func (r *row) cells() []string { return slices.Concat(r.names, r.further) }

func mayBeMatrix(rows []row) bool {
	for i, r := range rows {
		if cells := r.cells(); len(cells) != len(rows) || strings.Trim(cells[i], "0.") != "" {
			return false
		}
	}
	return true
}

// mayListNeighbours reports whether each row could be another node, followed by all its neighbours or by those not yet given.
func mayListNeighbours(rows []row) bool {
	listed, pairs, even := map[string]bool{}, map[[2]string]bool{}, true
	for _, r := range rows {
		cells := r.cells()
		if listed[cells[0]] {
			return false
		}
		listed[cells[0]], even = true, even && len(r.further) == len(rows[0].further)
		for _, other := range cells[1:] {
			pairs[[2]string{cells[0], other}] = true
		}
	}
	mutual := true
	for pair := range pairs {
		if !isNumber(pair[0]) || !isNumber(pair[1]) {
			return false
		}
		mutual = mutual && pairs[[2]string{pair[1], pair[0]}]
	}
	return mutual || !even
}
