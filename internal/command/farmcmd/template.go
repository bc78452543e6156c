package farmcmd

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/srcp/srcp/srcp/farm"
)

// A placeholder is text in a command's arguments that stands for something about an item.
type placeholder struct {
	text string
	// variable carries the value to a shell's script.
	variable string
	value    func(item string, index int) string
}

var placeholders = []placeholder{
	{"{}", "SRCP_ITEM", func(item string, _ int) string { return item }},
	{"{.}", "SRCP_ITEM_ROOT", func(item string, _ int) string { return withoutExtension(item) }},
	{"{/}", "SRCP_ITEM_BASE", func(item string, _ int) string { return baseName(item) }},
	{"{//}", "SRCP_ITEM_FOLDER", func(item string, _ int) string { return folderName(item) }},
	{"{/.}", "SRCP_ITEM_STEM", func(item string, _ int) string { return withoutExtension(baseName(item)) }},
	{"{#}", "SRCP_ITEM_NUMBER", func(_ string, index int) string { return strconv.Itoa(index + 1) }},
}

func withoutExtension(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

func baseName(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

// folderName is dirname(1), which unlike path.Dir leaves the rest of the name as it is.
func folderName(name string) string {
	trimmed := strings.TrimRight(name, "/")
	switch folder := strings.TrimRight(strings.TrimSuffix(trimmed, baseName(trimmed)), "/"); {
	case folder != "":
		return folder
	case strings.HasPrefix(name, "/"):
		return "/"
	}
	return "."
}

// placeholderAt returns the one that starts at a byte of an argument, or nil. ${#} is the shell's own.
func placeholderAt(arg string, at int) *placeholder {
	for i, p := range placeholders {
		if strings.HasPrefix(arg[at:], p.text) && (p.text != "{#}" || !strings.HasSuffix(arg[:at], "$")) {
			return &placeholders[i]
		}
	}
	return nil
}

func namesItem(arg string) bool {
	for at := range arg {
		if placeholderAt(arg, at) != nil {
			return true
		}
	}
	return false
}

func namesBounds(arg string) bool {
	return strings.Contains(arg, "{from}") || strings.Contains(arg, "{to}")
}

// xargsReplacement matches a command in which {} belongs to xargs, which reads the chunk's lines.
var xargsReplacement = regexp.MustCompile(`\bxargs\b[^|;&]* (-\w*I ?['"]?\{\}|-i\b|--replace)`)

// wantsItems reports whether a worker's command should run once for each item.
func wantsItems(words []string) bool {
	return slices.ContainsFunc(words[1:], namesItem) && !xargsReplacement.MatchString(strings.Join(words, " "))
}

// template is a command's arguments.
type template struct {
	args     []string
	eachItem bool
	// script is the index of the argument that a shell will run, or -1.
	script int
}

func newTemplate(words []string, eachItem bool) template {
	script := scriptIndex(words)
	if words[script] == "{}" {
		// The items are the scripts.
		script = 0
	}
	return template{args: words[1:], eachItem: eachItem, script: script - 1}
}

// fill returns the arguments for a chunk. Filled-in text is never searched again.
func (t *template) fill(chunk farm.Chunk) (args []string, err error) {
	bounds := strings.NewReplacer("{from}", strconv.Itoa(chunk.From), "{to}", strconv.Itoa(chunk.To))
	item := strconv.Itoa(chunk.From)
	if t.eachItem && len(chunk.Inputs) > 0 {
		item = string(chunk.Inputs[0])
	}
	for i, arg := range t.args {
		arg = bounds.Replace(arg)
		var filled strings.Builder
		assignments := ""
		for at := 0; at < len(arg); {
			p := placeholderAt(arg, at)
			if p == nil || !t.eachItem {
				filled.WriteByte(arg[at])
				at++
				continue
			}
			value := p.value(item, chunk.From)
			if i == t.script && !canPaste(value, arg[:at], arg[at+len(p.text):]) {
				if set := assignment(p.variable, value); !strings.Contains(assignments, set) {
					assignments += set
				}
				if value, err = reference(p.variable, arg[:at]); err != nil {
					return nil, err
				}
			}
			filled.WriteString(value)
			at += len(p.text)
		}
		args = append(args, assignments+filled.String())
	}
	return args, nil
}
