// Package printable makes other people's text safe for a terminal or a log.
package printable

import (
	"strings"
	"unicode"
)

// Line replaces what is not graphic, such as line ends and escapes, with spaces.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}
