package farmcmd

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// An item that was pasted into "sh -c SCRIPT" would be run as code. So the script gets a reference
// to a variable that holds it, which a shell expands but does not parse. The script itself sets the
// variable, since a wrapper such as sudo or docker does not pass the environment on.

var (
	shells = []string{"sh", "ash", "bash", "rbash", "dash", "ksh", "ksh93", "mksh", "posh", "yash", "zsh"}
	// shellCallers hand the value of their own -c to a shell.
	shellCallers = []string{"flock", "runuser", "script", "su"}
	scriptOption = regexp.MustCompile(`^(-[a-zA-Z]*c|--command)$`)

	// plainWord matches text that means the same to a shell in any quotes and in none.
	plainWord = regexp.MustCompile(`^[\w./+-]+$`)
	// openName matches a script whose next letters would belong to a variable's name.
	openName = regexp.MustCompile(`\$([a-zA-Z_]\w*)?$`)
	// hereOperator matches the start of a here-document, up to the word that will end it.
	hereOperator = regexp.MustCompile(`^<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|[^\s;&|<>()'"])+)`)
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
				if option == "--rcfile" || option == "--init-file" {
					i++
				}
				continue
			}
			if hasScript = hasScript || strings.Contains(option, "c"); strings.ContainsAny(option, "oO") {
				i++ // Its value, such as pipefail.
			}
		}
	}
	return callersScriptIndex(words)
}

// callersScriptIndex is scriptIndex for "flock FILE -c SCRIPT" and the like.
func callersScriptIndex(words []string) int {
	caller := slices.IndexFunc(words, func(word string) bool { return slices.Contains(shellCallers, filepath.Base(word)) })
	// A second operand starts a command, whose options are its own.
	for i, operands := caller+1, 0; caller >= 0 && i < len(words)-1 && operands < 2 && words[i] != "--"; i++ {
		switch {
		case scriptOption.MatchString(words[i]):
			return i + 1
		case slices.Contains([]string{"-w", "--wait", "--timeout", "-E"}, words[i]):
			i++ // Its value.
		case !strings.HasPrefix(words[i], "-"):
			operands++
		}
	}
	return 0
}

// canPaste reports whether a value may stand as it is between two parts of a script, as arithmetic needs.
// A number before a redirection would be taken for a descriptor.
func canPaste(value, before, after string) bool {
	return plainWord.MatchString(value) && !openName.MatchString(before) && strings.IndexAny(after, "<>") != 0
}

// assignment returns a command that sets a variable.
func assignment(variable, value string) string {
	return variable + "='" + strings.ReplaceAll(value, "'", `'\''`) + "'; "
}

// reference returns what expands to a variable's value, as one word, after the given start of a script.
func reference(variable, before string) (string, error) {
	expansion := "${" + variable + "}"
	switch openQuote(before, 0) {
	case '"', hereDocument:
		return expansion, nil
	case '\'':
		return `'"` + expansion + `"'`, nil
	case quotedHereDocument:
		return "", errors.New("the item cannot go safely into a here-document whose delimiter is quoted: pass it as an argument")
	}
	return `"` + expansion + `"`, nil
}

// These stand for the kinds of here-document among the marks that openQuote returns.
const (
	hereDocument byte = iota + 1
	quotedHereDocument
)

// openQuote returns the quotation mark, parenthesis, backquote or here-document that is open at the end of a
// script, or else outermost.
func openQuote(script string, outermost byte) byte {
	open := []byte{outermost}
	// pending is the here-documents that start on the next line, as hereOperator matched them.
	var pending [][]string
	for i := 0; i < len(script); i++ {
		switch c, inner := script[i], open[len(open)-1]; {
		case c == inner && c != '(' && len(open) > 1, c == ')' && inner == '(':
			open = open[:len(open)-1]
		case inner == '\'':
		case c == '\\':
			i++
		case c == '`', c == '(' && strings.HasSuffix(script[:i], "$"):
			open = append(open, c)
		case inner == '"', inner == hereDocument:
		case c == '"', c == '\'', c == '(':
			open = append(open, c)
		case c == '#' && (i == 0 || strings.IndexByte(" \t\n;", script[i-1]) >= 0):
			comment, _, _ := strings.Cut(script[i:], "\n")
			i += len(comment) - 1
		case strings.HasPrefix(script[i:], "<<<"):
			i += len("<<")
		case c == '<' && !strings.Contains(string(open), "(("): // In arithmetic, << is a shift.
			if here := hereOperator.FindStringSubmatch(script[i:]); here != nil {
				pending, i = append(pending, here), i+len(here[0])-1
			}
		case c == '\n':
			for ; len(pending) > 0; pending = pending[1:] {
				word := pending[0][2]
				delimiter := unquoter.Replace(word)
				length, closed := documentLength(script[i+1:], delimiter, pending[0][1] == "-")
				if !closed && delimiter != word {
					return quotedHereDocument
				} else if !closed {
					return openQuote(script[i+1:], hereDocument)
				}
				i += length
			}
		}
	}
	return open[len(open)-1]
}

var unquoter = strings.NewReplacer(`'`, "", `"`, "", `\`, "")

// documentLength measures a here-document, with the line that ends it.
func documentLength(text, delimiter string, indented bool) (length int, closed bool) {
	for line := range strings.Lines(text) {
		if length += len(line); indented {
			line = strings.TrimLeft(line, "\t")
		}
		if line == delimiter+"\n" {
			return length, true
		}
	}
	return length, false
}
