package topo

import (
	"cmp"
	"iter"
	"regexp"
	"strings"
)

// maxNesting bounds the parser's recursion, and how often a node is counted as part of a subgraph.
const maxNesting = 32

// dotToken matches a comment, an ID, an edge's operator, or else one character.
var dotToken = regexp.MustCompile(`^(?:(?://|#).*|/\*(?s:.*?)(?:\*/|$)|"(?s:[^"\\]|\\.)*"?|<(?:[^<>]|<[^<>]*>)*>?|-[->]|-?[\d.]+|[\w\x{80}-\x{10FFFF}]+|.)`)

// dotTokens yields each token with its line, and skips comments.
func dotTokens(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for line := 1; text != ""; {
			token := text[:1]
			if !strings.ContainsAny(token, " \t\n{}[];,=:") {
				token = dotToken.FindString(text)
			}
			skipped := strings.ContainsAny(token[:1], " \t\n#") || len(token) > 1 && token[0] == '/'
			if !skipped && !yield(line, token) {
				return
			}
			text, line = text[len(token):], line+strings.Count(token, "\n")
		}
	}
}

func isDOT(text, extension string) bool {
	if strings.EqualFold(extension, ".dot") || strings.EqualFold(extension, ".gv") {
		return true
	}
	// An edge list may have a node called "graph", but no brace.
	const longestOpening = 3 // strict graph NAME
	seen := 0
	for _, token := range dotTokens(text) {
		switch word := strings.ToLower(token); {
		case word == "digraph", word == "{" && seen > 0:
			return true
		case seen == 0 && word != "strict" && word != "graph", seen == longestOpening:
			return false
		}
		seen++
	}
	return false
}

// A dotSurvey holds the lines at which things first appear, since gonum's syntax tree has none.
type dotSurvey struct {
	nodeLines                            map[string]int
	arrowLine, secondGraphLine, lastLine int
}

func surveyDOT(text string) (dotSurvey, error) {
	s := dotSurvey{nodeLines: map[string]int{}, lastLine: 1}
	depth, inAttributes, previous := 0, false, ""
	for line, token := range dotTokens(text) {
		if previous == "}" && depth == 0 {
			s.secondGraphLine = cmp.Or(s.secondGraphLine, line)
		}
		switch token {
		case "{":
			if depth++; depth > 1+maxNesting {
				return s, mistake(line, "subgraphs nest more than %d deep: flatten them", maxNesting)
			}
		case "}":
			depth--
		case "[", "]":
			inAttributes = token == "["
		case "->":
			s.arrowLine = cmp.Or(s.arrowLine, line)
		default:
			if name := nameInDOT(token); depth > 0 && !inAttributes && previous != "=" && previous != ":" {
				s.nodeLines[name] = cmp.Or(s.nodeLines[name], line)
			}
		}
		previous, s.lastLine = token, line
	}
	return s, nil
}
