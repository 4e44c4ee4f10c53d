package durabletype

import (
	"cmp"
	"slices"
	"strings"
	"time"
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

	// Key is the one that the run was started with.
	Key string
	// Version is the application version that the run is pinned to, or ended under.
	Version string
	// Labels selects the runs that have all of these.
	Labels map[string]string
	// ErrorCode is that of a failed or cancelled run's error, or of a stall's cause.
	ErrorCode string
	// UIDContains is any piece of the uid. No index serves it, so it reads all the runs that the other fields leave.
	UIDContains string
	// A time After is included, and a time Before is not. EndedAfter and EndedBefore select no open run.
	CreatedAfter, CreatedBefore, EndedAfter, EndedBefore time.Time
	// Unserved selects only the open runs that no live worker could execute.
	Unserved bool
	// Paused selects only paused runs. PausedBy selects those that a caller, or the bulk action that has this id, has paused and nobody else has.
	Paused   bool
	PausedBy string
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
	if isEmptySpan(f.CreatedAfter, f.CreatedBefore) || isEmptySpan(f.EndedAfter, f.EndedBefore) {
		return ErrInvalid.Withf("the filter's time after must be earlier than its time before")
	}
	return cmp.Or(CheckOptionalName("uid", f.UID), CheckOptionalName("the uid prefix", f.UIDPrefix), CheckOptionalName("the piece of the uid", f.UIDContains),
		CheckOptionalName("the workflow", f.Workflow), CheckOptionalName("the queue", f.Queue), CheckOptionalName("the parent's uid", f.ParentUID),
		CheckOptionalName("the key", f.Key), CheckOptionalName("the version", f.Version), CheckOptionalName("the error code", f.ErrorCode),
		CheckOptionalName("who paused it", f.PausedBy), CheckLabels(f.Labels))
}

func isEmptySpan(after, before time.Time) bool { return !before.IsZero() && !after.Before(before) }

func within(t, after, before time.Time) bool {
	return !t.Before(after) && (before.IsZero() || t.Before(before))
}

// OnlyEnded reports whether the filter asks when a run ended.
func (f *Filter) OnlyEnded() bool { return !f.EndedAfter.IsZero() || !f.EndedBefore.IsZero() }

// OnlyPaused reports whether the filter asks about a pause.
func (f *Filter) OnlyPaused() bool { return f.Paused || f.PausedBy != "" }

// Matches reports whether a run passes the filter, leaving aside Statuses, Stalled, Unserved, ErrorCode and who paused it.
// Package sql/internal/search says the same in SQL.
func (f *Filter) Matches(run *Summary) bool {
	for name, wanted := range f.Labels {
		if value, has := run.Labels[name]; !has || value != wanted {
			return false
		}
	}
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return is(f.UID, run.UID) && strings.HasPrefix(run.UID, f.UIDPrefix) && strings.Contains(run.UID, f.UIDContains) &&
		is(f.Workflow, run.Workflow) && is(f.Queue, run.Queue) && is(f.ParentUID, run.ParentUID) && is(f.Key, run.Key) && is(f.Version, run.Version) &&
		within(run.CreatedAt, f.CreatedAfter, f.CreatedBefore) && (run.Paused || !f.OnlyPaused()) &&
		(!f.OnlyEnded() || run.Status.Ended() && within(run.UpdatedAt, f.EndedAfter, f.EndedBefore))
}

// Page is part of a list: open runs first, oldest first, then ended runs, latest first.
type Page struct {
	Runs []Summary
	// Next is empty on the last page.
	Next string
}
