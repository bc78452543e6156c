package topo

import (
	"regexp"
	"slices"
	"strings"
)

// nodeHeadings matches the usual headings of an edge's two columns, with a space between them.
var nodeHeadings = regexp.MustCompile(`(?i)^((source|src|from|origin|parent)(_?(node|id|rank))? (target|dst|dest|destination|to|child)(_?(node|id|rank))?` +
	`|(node|vertex|rank|id)_?[1a] (node|vertex|rank|id)_?[2b]|(node|rank) neighbou?r)$`)

func (r *row) looksLikeHeadings() bool {
	return len(r.names) == 2 && (nodeHeadings.MatchString(r.names[0]+" "+r.names[1]) || nodeHeadings.MatchString(r.names[1]+" "+r.names[0]))
}

// dropHeadings leaves out a row such as "source,target", unless another shows those to be nodes.
func dropHeadings(rows []row) ([]row, error) {
	at := slices.IndexFunc(rows, func(r row) bool { return r.looksLikeHeadings() })
	if at < 0 {
		return rows, nil
	}
	words := rows[at].names
	for _, r := range rows {
		if !slices.Equal(r.names, words) && (slices.Contains(r.names, words[0]) || slices.Contains(r.names, words[1])) {
			return rows, nil
		}
	}
	if at > 0 {
		return nil, mistake(rows[0].line, "this comes before the headings %q on line %d: put # before a title", strings.Join(words, " "), rows[at].line)
	}
	// Files that were joined repeat their headings.
	return slices.DeleteFunc(rows, func(r row) bool { return slices.Equal(r.names, words) }), nil
}
