package shape

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is something wrong with a part of a value. Its path grows as it is returned, so a sound value pays for none.
type Problem struct {
	text string
	// path is innermost first.
	path []string
}

// Problemf returns a Problem whose text follows the path as a sentence follows its subject.
func Problemf(format string, args ...any) *Problem {
	return &Problem{text: fmt.Sprintf(format, args...)}
}

// Within adds the enclosing part, such as ".Name" or "[2]", to the path.
func (p *Problem) Within(part string) *Problem {
	p.path = append(p.path, part)
	return p
}

// AnyElement is the part of a path for an element that can't be named: a map's keys are the user's data.
const AnyElement = "[*]"

// Error returns the path, and then what is wrong there.
func (p *Problem) Error() string {
	const maxParts = 32
	parts := slices.Clone(p.path)
	slices.Reverse(parts)
	if len(parts) > maxParts {
		parts = slices.Replace(parts, maxParts/2, len(parts)-maxParts/2, "…")
	}
	return "value" + strings.Join(parts, "") + " " + p.text
}
