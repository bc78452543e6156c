package farmcmd

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// An item that was pasted into "sh -c SCRIPT" would be run as code. So the script gets a reference
// to a variable that holds it, which a shell expands but does not parse.

var (
	shells = []string{"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}
	// plainWord matches text that means the same to a shell in any quotes and in none.
	plainWord = regexp.MustCompile(`^[\w./+-]+$`)
)

// scriptIndex returns which word of a command is the script of a shell's -c, or 0. The shell may
// follow a wrapper such as env or nice.
func scriptIndex(words []string) int {
	for shell, word := range words {
		if !slices.Contains(shells, filepath.Base(word)) {
			continue
		}
		hasScript := false
		for i := shell + 1; i < len(words); i++ {
			option := words[i]
			if !strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "+") {
				if hasScript {
					return i
				}
				break
			} else if strings.HasPrefix(option, "--") {
				continue
			}
			if hasScript = hasScript || strings.Contains(option, "c"); strings.ContainsAny(option, "oO") {
				i++ // Its value, such as pipefail.
			}
		}
	}
	return 0
}

// reference returns what expands to a variable's value, as one word, after the given start of a script.
func reference(variable, before string) string {
	expansion := "${" + variable + "}"
	switch openQuote(before) {
	case '"':
		return expansion
	case '\'':
		return `'"` + expansion + `"'`
	}
	return `"` + expansion + `"`
}

// openQuote returns the quotation mark, parenthesis or backquote that is open at the end of a script, or 0.
func openQuote(script string) byte {
	open := []byte{0}
	for i := 0; i < len(script); i++ {
		switch c, inner := script[i], open[len(open)-1]; {
		case c == inner && c != '(' && c != 0, c == ')' && inner == '(':
			open = open[:len(open)-1]
		case inner == '\'':
		case c == '\\':
			i++
		case c == '`', c == '(' && strings.HasSuffix(script[:i], "$"):
			open = append(open, c)
		case inner == '"':
		case c == '"', c == '\'', c == '(':
			open = append(open, c)
		case c == '#' && (i == 0 || strings.IndexByte(" \t\n;", script[i-1]) >= 0):
			comment, _, _ := strings.Cut(script[i:], "\n")
			i += len(comment)
		}
	}
	return open[len(open)-1]
}
