package durablevet

import (
	"go/ast"
	"go/token"
	"strings"
)

const waiverPrefix = "//durablevet:ignore"

type line struct {
	file   *token.File
	number int
}

func (c *checker) lineOf(pos token.Pos) line {
	file := c.Fset.File(pos)
	return line{file, file.PositionFor(pos, false).Line}
}

func (c *checker) isWaived(pos token.Pos) bool { return len(c.waived) > 0 && c.waived[c.lineOf(pos)] }

func (c *checker) readWaivers() {
	c.waived = map[line]bool{}
	for _, file := range c.files {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				words := strings.Fields(comment.Text)
				if words[0] != waiverPrefix {
					continue
				}
				if len(words) == 1 {
					c.report(comment.Pos(), "a waiver needs a reason: write it after %s", waiverPrefix)
					continue
				}
				waived := c.lineOf(comment.Pos())
				if !c.hasCode(file, waived) {
					waived = c.lineOf(group.End())
					waived.number++
				}
				c.waived[waived] = true
			}
		}
	}
}

func (c *checker) hasCode(file *ast.File, at line) bool {
	for node := range ast.Preorder(file) {
		switch node.(type) {
		case *ast.CommentGroup, *ast.Comment:
		default:
			if c.lineOf(node.Pos()) == at || c.lineOf(node.End()-1) == at {
				return true
			}
		}
	}
	return false
}
