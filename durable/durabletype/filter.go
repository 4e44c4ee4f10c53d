package durabletype

import (
	"cmp"
	"slices"
)

// The default and the largest size of a page of runs.
const (
	DefaultPage = 50
	MaxPage     = 1000
)

// Filter selects runs. A zero field selects all.
type Filter struct {
	UID, UIDPrefix             string
	Workflow, Queue, ParentUID string
	Statuses                   []Status
	// Limit is 50 by default, and at most 1,000.
	Limit int
	// Cursor is a previous page's Next.
	Cursor string
}

// Check refuses a filter that makes no sense.
func (f *Filter) Check() error {
	if f.Limit < 0 || f.Limit > MaxPage {
		return ErrInvalid.Withf("the limit must be from 1 to %d", MaxPage)
	}
	for _, status := range f.Statuses {
		if !slices.Contains(Statuses(), status) {
			return ErrInvalid.Withf("the status %q is none of %v", status, Statuses())
		}
	}
	return cmp.Or(CheckOptionalName("uid", f.UID), CheckOptionalName("the uid prefix", f.UIDPrefix),
		CheckOptionalName("the workflow", f.Workflow), CheckOptionalName("the queue", f.Queue), CheckOptionalName("the parent's uid", f.ParentUID))
}

// Page is part of a list: open runs first, oldest first, then ended runs, latest first.
type Page struct {
	Runs []Summary
	// Next is empty on the last page.
	Next string
}
