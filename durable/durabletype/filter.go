package durabletype

import (
	"cmp"
	"slices"
	"strings"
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
	// Stalled selects only stalled runs.
	Stalled bool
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

// Matches reports whether a run passes the filter, whatever its status and stall. The query ListRuns in package sql says the same.
func (f *Filter) Matches(run *Summary) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return is(f.UID, run.UID) && strings.HasPrefix(run.UID, f.UIDPrefix) &&
		is(f.Workflow, run.Workflow) && is(f.Queue, run.Queue) && is(f.ParentUID, run.ParentUID)
}

// Page is part of a list: open runs first, oldest first, then ended runs, latest first.
type Page struct {
	Runs []Summary
	// Next is empty on the last page.
	Next string
}
