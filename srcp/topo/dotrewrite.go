package topo

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// This file rewrites what Graphviz accepts and gonum's parser does not. Every token stays on its line.

var declaresLatin1 = regexp.MustCompile(`(?i)\bcharset"?\s*=\s*"?(latin-?1|l1|iso[-_]?8859-1|iso-ir-100)\b`)

type dotWord struct {
	line int
	text string
	// inAttributes is set between square brackets.
	inAttributes bool
}

func rewriteDOT(text string) string {
	if !utf8.ValidString(text) && declaresLatin1.MatchString(text) {
		text, _ = charmap.ISO8859_1.NewDecoder().String(text) // Every byte is a character.
	}
	var out strings.Builder
	line := 1
	for _, w := range braceNodeLists(dotWords(text)) {
		out.WriteString(strings.Repeat("\n", max(0, w.line-line)) + w.text + " ")
		line = max(line, w.line) + strings.Count(w.text, "\n")
	}
	return out.String()
}

func isQuoted(token string) bool {
	return len(token) > 1 && token[0] == '"' && token[len(token)-1] == '"'
}

// dotWords joins strings such as "a" + "b", and mends the encoding of attributes, which are ignored.
func dotWords(text string) (words []dotWord) {
	var joined strings.Builder
	inAttributes := false
	for line, token := range dotTokens(text) {
		last := len(words) - 1
		if inAttributes || last >= 0 && words[last].text == "=" {
			token = strings.ToValidUTF8(token, "_")
		}
		if last > 0 && isQuoted(token) && words[last].text == "+" && isQuoted(words[last-1].text) {
			// The builder holds all but the closing mark, so that a long series is not copied again and again.
			if first := words[last-1].text; joined.Len() == 0 {
				joined.WriteString(first[:len(first)-1])
			}
			joined.WriteString(token[1 : len(token)-1])
			words = words[:last]
			continue
		}
		if token != "+" {
			finishJoining(words, &joined)
		}
		inAttributes = token == "[" || inAttributes && token != "]"
		words = append(words, dotWord{line, token, inAttributes})
	}
	finishJoining(words, &joined)
	return words
}

func finishJoining(words []dotWord, joined *strings.Builder) {
	if joined.Len() > 0 {
		at := len(words) - 1
		for words[at].text == "+" {
			at--
		}
		words[at].text = joined.String() + `"`
		joined.Reset()
	}
}

// braceNodeLists turns "a, b -- c" into "{a b} -- c".
func braceNodeLists(words []dotWord) []dotWord {
	text := func(i int) string {
		if i < 0 || i >= len(words) {
			return ";"
		}
		return words[i].text
	}
	isID := func(i int) bool { return !strings.ContainsAny(text(i)[:1], "{}[];,=:+") && !isEdgeOperator(text(i)) }
	for first := 0; first < len(words); first++ {
		if !isID(first) || words[first].inAttributes || text(first-1) == "=" {
			continue
		}
		last, isList := first, false
		for ; (text(last+1) == "," || text(last+1) == ":") && isID(last+2); last += 2 {
			if text(last+1) == "," {
				words[last+1].text, isList = " ", true
			}
		}
		if isList && (isEdgeOperator(text(first-1)) || isEdgeOperator(text(last+1))) {
			words[first].text = "{" + words[first].text
			words[last].text += "}"
		}
		first = last
	}
	return words
}

func isEdgeOperator(token string) bool { return token == "--" || token == "->" }
