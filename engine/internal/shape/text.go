package shape

import (
	"slices"
	"strconv"
	"strings"
)

// A shape's text is its root node. A node is its kind, its size if it has one, and then its parts:
//
//	{"id"s"sizes"lu8"next"^0}    struct{ id string; sizes []uint8; next *itself }
//	msa2f64                      map[string][2]float64
//
// ^n stands for the enclosing node at depth n. The text is stored, so a kind never changes its meaning.
const (
	maxText = 512
	// maxWholeText bounds a shape that is published once, and not stored with each run.
	maxWholeText = 16 << 10
	reference    = '^'
)

// format leaves out the deepest levels until the rest fits.
func format(root *node, limit int) string {
	if root.kind == kindAny {
		return ""
	}
	const maxDepth = 32
	for depth := maxDepth; ; depth-- {
		if text := appendNode(nil, root, nil, depth, limit); len(text) <= limit {
			return string(text)
		}
	}
}

func appendNode(text []byte, n *node, enclosing []*node, depth, limit int) []byte {
	if len(text) > limit {
		return text // Shared types can make the whole text exponentially long.
	}
	if i := slices.Index(enclosing, n); i >= 0 {
		return strconv.AppendInt(append(text, reference), int64(i), 10)
	}
	if depth < 0 {
		n = anything
	} else if depth == 0 && n.kind == kindStruct {
		n = &node{kind: kindMap, key: anyString, elem: anything}
	}
	text = append(text, byte(n.kind))
	if n.size > 0 {
		text = strconv.AppendInt(text, int64(n.size), 10)
	}
	enclosing = append(enclosing, n)
	if n.key != nil {
		text = appendNode(text, n.key, nil, 0, limit)
	}
	if n.elem != nil {
		text = appendNode(text, n.elem, enclosing, depth-1, limit)
	}
	for _, name := range n.names {
		text = appendNode(append(text, `"`+name+`"`...), n.fields[name], enclosing, depth-1, limit)
	}
	if n.kind == kindStruct {
		text = append(text, '}')
	}
	return text
}

// parse returns nil if text is not a shape.
func parse(text string) *node {
	if len(text) > maxWholeText {
		return nil
	}
	p := parser{rest: text}
	if root := p.node(nil); !p.failed && p.rest == "" {
		return root
	}
	return nil
}

type parser struct {
	rest   string
	failed bool
}

func (p *parser) node(enclosing []*node) *node {
	if p.failed || p.rest == "" {
		p.failed = true
		return anything
	}
	n := &node{kind: kind(p.rest[0])}
	after := strings.TrimLeft(p.rest[1:], "0123456789")
	n.size, _ = strconv.Atoi(p.rest[1 : len(p.rest)-len(after)]) // No digits mean 0.
	p.rest = after
	if n.kind == reference && n.size < len(enclosing) {
		return enclosing[n.size]
	}
	enclosing = append(enclosing, n)
	switch n.kind {
	case kindAny, kindNull, kindBool, kindString, kindNumber:
	case kindInt, kindUint, kindFloat:
		p.failed = !slices.Contains([]int{8, 16, 32, 64}, n.size)
	case kindBytes, kindSlice, kindArray:
		n.elem = p.node(enclosing)
	case kindMap:
		n.key = p.node(nil)
		n.elem = p.node(enclosing)
	case kindStruct:
		for p.skip(`"`) {
			var name string
			name, p.rest, _ = strings.Cut(p.rest, `"`)
			n.addField(name, p.node(enclosing))
		}
		p.failed = p.failed || !p.skip("}")
	default:
		p.failed = true
	}
	return n
}

func (p *parser) skip(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}
