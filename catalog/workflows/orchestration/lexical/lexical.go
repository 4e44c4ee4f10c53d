// Package lexical renders a worker's output as a document for the Lexical editor.
package lexical

import (
	"bytes"
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// Lexical's text formats, which combine.
const (
	bold          = 1
	italic        = 2
	strikethrough = 4
	code          = 16
)

// Past these sizes a body is kept as plain text, since parsing Markdown can take quadratic time.
const (
	maxMarkdownBytes = 256 << 10
	maxLineBytes     = 8 << 10
	maxDepth         = 32
)

// Evidence marks each block as a worker's words, which the editor then locks.
type Evidence struct {
	Execution string `json:"execution"`
	Artifact  string `json:"artifact"`
	Attempt   string `json:"attempt"`
	Agent     string `json:"agent"`
}

type node = map[string]any

// Document returns an editor state: the title, the byline in italics, and the
// body, as a code block if it is JSON and otherwise read as Markdown.
func Document(title, byline, body string, evidence Evidence) ([]byte, error) {
	r := renderer{source: []byte(body), evidence: evidence}
	blocks := []node{
		r.block("heading", lines(title, 0), node{"tag": "h1"}),
		r.paragraph(lines(byline, italic)),
	}
	var indented bytes.Buffer
	switch trimmed := bytes.TrimSpace(r.source); {
	case len(trimmed) > 0 && (trimmed[0] == '{' || trimmed[0] == '[') && json.Valid(trimmed):
		if depth(trimmed) > maxDepth || json.Indent(&indented, trimmed, "", "  ") != nil {
			indented.Write(trimmed)
		}
		blocks = append(blocks, r.block("code", lines(indented.String(), 0), node{"language": "json"}))
	case tooLargeForMarkdown(r.source):
		blocks = append(blocks, r.paragraph(lines(body, 0)))
	default:
		parser := goldmark.New(goldmark.WithExtensions(extension.Strikethrough)).Parser()
		blocks = append(blocks, r.blocks(parser.Parse(text.NewReader(r.source)), 0)...)
	}
	return json.Marshal(node{"root": element("root", blocks)})
}

func tooLargeForMarkdown(source []byte) bool {
	for line := range bytes.Lines(source) {
		if len(line) > maxLineBytes {
			return true
		}
	}
	return len(source) > maxMarkdownBytes
}

// depth returns how deeply valid JSON nests, since indenting it takes the square of that.
func depth(document []byte) (deepest int) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	for level := 0; ; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('{'), token == json.Delim('['):
			level++
			deepest = max(deepest, level)
		case token == json.Delim('}'), token == json.Delim(']'):
			level--
		}
	}
}

type renderer struct {
	source   []byte
	evidence Evidence
}

func element(kind string, children []node) node {
	if children == nil {
		children = []node{}
	}
	return node{"type": kind, "version": 1, "children": children, "direction": "ltr", "format": "", "indent": 0}
}

func (r renderer) block(kind string, children []node, fields node) node {
	block := element(kind, children)
	block["$"] = node{"evidence": r.evidence}
	maps.Copy(block, fields)
	return block
}

func (r renderer) paragraph(children []node) node {
	return r.block("paragraph", children, node{"textFormat": 0, "textStyle": ""})
}

func lines(content string, format int) []node {
	var nodes []node
	for i, line := range strings.Split(content, "\n") {
		if i > 0 {
			nodes = append(nodes, node{"type": "linebreak", "version": 1})
		}
		if line != "" {
			nodes = append(nodes, node{"type": "text", "version": 1, "text": line, "format": format, "detail": 0, "mode": "normal", "style": ""})
		}
	}
	return nodes
}

func (r renderer) blocks(parent ast.Node, level int) []node {
	var blocks []node
	for child := parent.FirstChild(); child != nil; child = child.NextSibling() {
		switch child := child.(type) {
		case *ast.Heading:
			blocks = append(blocks, r.block("heading", r.inlines(child, 0), node{"tag": "h" + strconv.Itoa(child.Level)}))
		case *ast.List:
			blocks = append(blocks, r.list(child, level))
		case *ast.Blockquote:
			blocks = append(blocks, r.block("quote", r.inlines(child, 0), nil))
		case *ast.FencedCodeBlock:
			blocks = append(blocks, r.block("code", lines(r.raw(child), 0), node{"language": string(child.Language(r.source))}))
		case *ast.CodeBlock:
			blocks = append(blocks, r.block("code", lines(r.raw(child), 0), nil))
		case *ast.ThematicBreak:
		default:
			if children := r.inline(child, 0); children != nil {
				blocks = append(blocks, r.paragraph(children))
			}
		}
	}
	return blocks
}

// list renders a list. Lexical nests one as the only child of an item of its own.
func (r renderer) list(list *ast.List, level int) node {
	var items []node
	value := max(list.Start, 1)
	for item := list.FirstChild(); item != nil; item, value = item.NextSibling(), value+1 {
		for child := item.FirstChild(); child != nil; child = child.NextSibling() {
			var children []node
			nested, isList := child.(*ast.List)
			if isList && level < maxDepth {
				children = []node{r.list(nested, level+1)}
			} else {
				children = r.inline(child, 0)
			}
			if _, afterList := child.PreviousSibling().(*ast.List); child.PreviousSibling() != nil && !isList && !afterList {
				last := items[len(items)-1]
				earlier, _ := last["children"].([]node)
				last["children"] = append(append(earlier, lines("\n", 0)...), children...)
				continue
			}
			items = append(items, r.block("listitem", children, node{"value": value, "indent": level}))
		}
	}
	if list.IsOrdered() {
		return r.block("list", items, node{"listType": "number", "tag": "ol", "start": max(list.Start, 1)})
	}
	return r.block("list", items, node{"listType": "bullet", "tag": "ul", "start": 1})
}

func (r renderer) inlines(parent ast.Node, format int) []node {
	var nodes []node
	for child := parent.FirstChild(); child != nil; child = child.NextSibling() {
		if child.Type() == ast.TypeBlock && child.PreviousSibling() != nil {
			nodes = append(nodes, lines("\n", 0)...)
		}
		nodes = append(nodes, r.inline(child, format)...)
	}
	return nodes
}

// inline flattens any node to text. Links and HTML stay text, since a worker wrote them.
func (r renderer) inline(n ast.Node, format int) []node {
	switch n := n.(type) {
	case *ast.Text:
		value := n.Segment.Value(r.source)
		if format&code == 0 {
			value = util.ResolveEntityNames(util.ResolveNumericReferences(util.UnescapePunctuations(value)))
		}
		if n.SoftLineBreak() || n.HardLineBreak() {
			return lines(string(value)+"\n", format)
		}
		return lines(string(value), format)
	case *ast.Emphasis:
		if n.Level == 1 {
			return r.inlines(n, format|italic)
		}
		return r.inlines(n, format|bold)
	case *extast.Strikethrough:
		return r.inlines(n, format|strikethrough)
	case *ast.CodeSpan:
		return r.inlines(n, format|code)
	case *ast.Link:
		return append(r.inlines(n, format), lines(" ("+string(n.Destination)+")", format)...)
	case *ast.Image:
		return append(r.inlines(n, format), lines(" ("+string(n.Destination)+")", format)...)
	case *ast.AutoLink:
		return lines(string(n.URL(r.source)), format)
	case *ast.RawHTML:
		return lines(string(n.Segments.Value(r.source)), format)
	case *ast.HTMLBlock:
		content := r.raw(n)
		if n.HasClosure() {
			content += "\n" + strings.TrimRight(string(n.ClosureLine.Value(r.source)), "\n")
		}
		return lines(content, format)
	case *ast.FencedCodeBlock, *ast.CodeBlock:
		return lines(r.raw(n), format|code)
	}
	return r.inlines(n, format)
}

func (r renderer) raw(block ast.Node) string {
	return strings.TrimRight(string(block.Lines().Value(r.source)), "\n")
}
