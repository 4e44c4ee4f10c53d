package journal

import (
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// cancels is what it takes to cancel a branch.
type cancels struct {
	// counts has the number of records that cancel each branch, by its path.
	counts map[string]int
	starts []childStart
}

// childStart is what it needs of the record of a child that a branch has started.
type childStart struct {
	key   durabletype.Key
	value store.Payload
}

// CancelledBy returns the path of the branch that an operation cancels, or "".
func CancelledBy(key durabletype.Key) string {
	if path, found := strings.CutPrefix(key.Name, CancelPrefix); found && key.Kind == durabletype.KindMark {
		return path
	}
	return ""
}

func (c *cancels) apply(record *store.Record) {
	if record.Kind == durabletype.KindChild && record.Branch != "" && record.Value != "" {
		c.starts = append(c.starts, childStart{record.Key, record.Value})
	} else if path := CancelledBy(record.Key); path != "" && record.Phase == store.PhaseDone {
		put(&c.counts, path, c.counts[path]+1)
	} else if c.counts[path] > 0 && record.Phase == store.PhaseVoid {
		c.counts[path]--
	}
}

// Cancelled reports whether a branch, or one above it, has been cancelled.
func (j *Journal) Cancelled(path string) bool {
	for ; len(j.cancels.counts) > 0 && path != ""; path = Parent(path) {
		if j.cancels.counts[path] > 0 {
			return true
		}
	}
	return false
}

// ChildrenStartedIn lists the children that a branch, and those below it, have started.
func (j *Journal) ChildrenStartedIn(path string) (children []store.ID) {
	for _, start := range j.cancels.starts {
		var child store.Started
		if start.key.Within(path) && payload.Unmarshal(start.value, &child) == nil && !child.Found {
			children = append(children, child.ID)
		}
	}
	return children
}
