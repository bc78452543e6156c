package topo

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A row is a line of an edge list that holds a node, an edge, or a chain of edges.
type row struct {
	line  int
	names []string
	// doubtful marks a lone name such as a-b, which may have been meant as an edge.
	doubtful bool
	// further is the columns after an edge. mixed is set if they are not all parted in the same way.
	further []string
	mixed   bool
}

var arrows = []string{"<->", "-->", "->", "--"}

func readRows(text string) ([]row, error) {
	if rows, err := readTable(text); rows != nil || err != nil {
		return rows, err
	}
	var rows []row
	line := 0
	for rest := range strings.Lines(text) {
		line++
		if strings.Contains(rest, "}") {
			rest = edgeData.ReplaceAllString(rest, "")
		}
		r := row{line: line}
		if err := r.parse(rest); err != nil {
			return nil, err
		}
		if len(r.names) > 0 {
			rows = append(rows, r)
		}
	}
	rows, err := checkFurtherColumns(rows)
	if err != nil {
		return nil, err
	}
	return dropHeadings(rows)
}

func readEdgeList(g *graphBuilder, text string) error {
	rows, err := readRows(text)
	if err != nil {
		return err
	}
	certain := map[int]bool{}
	for _, r := range rows {
		var previous []int
		for _, name := range r.names {
			i, err := g.add(name, r.line)
			if err != nil {
				return err
			}
			certain[i] = certain[i] || !r.doubtful
			g.join(previous, []int{i})
			previous = []int{i}
		}
	}
	spellings := map[string]*node{}
	for i, n := range g.nodes {
		if !certain[i] {
			return mistake(n.line, "%.40q could be an edge or one node: put a space between two nodes, or double quotes round one", n.name)
		}
		plain := strings.ToLower(strings.TrimSuffix(norm.NFKC.String(n.name), "."))
		if other := spellings[plain]; other != nil {
			return mistake(n.line, "%.40q looks like %.40q on line %d, but is not the same: spell them alike, or rename one", n.name, other.name, other.line)
		}
		spellings[plain] = n
	}
	return nil
}

func (r *row) parse(text string) error {
	// afterArrow is set between an arrow and the node to which it leads.
	var afterArrow, bare, hasCells bool
	links := 0
	// parting is the strongest separator between the first two names.
	var parting byte
	for {
		next := strings.TrimLeftFunc(text, isSeparator)
		separator := strongest(text[:len(text)-len(next)])
		hasCells = hasCells || separator == ','
		if text = next; text == "" || startsComment(text) {
			break
		}
		if length := arrowLength(text); length > 0 {
			if afterArrow || len(r.names) == 0 {
				return mistake(r.line, "%q needs a node on each side", text[:length])
			}
			text, links, afterArrow = text[length:], links+1, true
			continue
		}
		if len(r.names) == 1 {
			parting = separator
		}
		r.mixed = r.mixed || len(r.names) > 1 && (separator != parting || links > 0)
		cut := r.cutBare
		if bare = text[0] != '"'; !bare {
			cut = r.cutQuoted
		}
		name, rest, err := cut(text)
		if err != nil {
			return err
		}
		if text = rest; name != "" { // A spreadsheet may quote an empty cell.
			r.names, afterArrow = append(r.names, name), false
		}
	}
	switch {
	case afterArrow:
		return mistake(r.line, "the edge from %.40q has no other end", r.names[len(r.names)-1])
	case len(r.names) > 2 && links != len(r.names)-1:
		r.names, r.further = r.names[:2], r.names[2:]
		return nil
	case len(r.names) != 1:
		return nil
	}
	if from, to, _ := strings.Cut(r.names[0], "-"); bare && isNumber(from) && isNumber(to) {
		r.names = []string{from, to}
		return nil
	}
	if hasCells {
		return mistake(r.line, "the edge from %.40q has no other end: add it, or leave the node alone on its line, with no comma or semicolon", r.names[0])
	}
	r.doubtful = bare && strings.ContainsAny(r.names[0], "-:/")
	return nil
}

// strongest returns ',' for separators with a comma or a semicolon, and else a tab or a space.
func strongest(separators string) byte {
	switch {
	case strings.ContainsAny(separators, ",;"):
		return ','
	case strings.Contains(separators, "\t"):
		return '\t'
	}
	return ' '
}

func isSeparator(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }

func startsComment(text string) bool {
	return text[0] == '#' || text[0] == '%' || strings.HasPrefix(text, "//")
}

func arrowLength(text string) int {
	for _, arrow := range arrows {
		if strings.HasPrefix(text, arrow) {
			return len(arrow)
		}
	}
	if next, length := utf8.DecodeRuneInString(text[1:]); text[0] == '-' && (length == 0 || isSeparator(next)) {
		return 1
	}
	return 0
}

func (r *row) cutBare(text string) (name, rest string, err error) {
	name = text
	for i, c := range text {
		// In node#1 the # may be meant as part of the name, but not in 1#.
		if isSeparator(c) || arrowLength(text[i:]) > 1 || startsComment(text[i:]) && isNumber(text[:i]) {
			name, rest = text[:i], text[i:]
			break
		}
		if isUnreadable(c) {
			return "", "", mistake(r.line, "this is not plain text: save the file as UTF-8")
		}
		if !unicode.In(c, unicode.Letter, unicode.Number, unicode.Mark) && !strings.ContainsRune("_.-:/@+", c) || strings.HasPrefix(text[i:], "//") {
			return "", "", mistake(r.line, "unexpected %q: write two nodes with a space or a comma between, and double quotes round an unusual name", c)
		}
	}
	if strings.HasSuffix(name, ":") || strings.HasSuffix(name, "-") || name[0] == ':' || name[0] == '-' && !quantity.MatchString(name) {
		return "", "", mistake(r.line, "%.40q is not a node: write two nodes with a space or a comma between, and double quotes round an unusual name", name)
	}
	return name, rest, nil
}

// cutQuoted follows CSV, where "" stands for a quotation mark.
func (r *row) cutQuoted(text string) (name, rest string, err error) {
	rest = text
	for strings.HasPrefix(rest, `"`) {
		var closed bool
		if _, rest, closed = strings.Cut(rest[1:], `"`); !closed {
			return "", "", mistake(r.line, "a quotation mark is not closed")
		}
	}
	return strings.TrimSpace(strings.ReplaceAll(text[1:len(text)-len(rest)-1], `""`, `"`)), rest, nil
}
