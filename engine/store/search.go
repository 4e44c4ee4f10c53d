package store

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// SealedCode stands for the code of an error that a store can't read, as when a codec has encrypted it.
const SealedCode = `"`

// ListQuery selects the runs that match a filter and have one of its Statuses, which are never empty.
type ListQuery struct {
	// Filter's Cursor, Stalled and ErrorCode do not apply: [Stalled] is among its Statuses, and Codes has the code.
	durabletype.Filter
	// Codes, unless it is empty, selects the runs whose [Run.Trouble] has one of them, as the store reads it.
	Codes []string
	// Serving has the workers whose runs Unserved leaves out.
	Serving []durabletype.Executor
	// EndedAgo, unless it is zero, selects the runs that ended longer ago than that, by the store's clock.
	EndedAgo        time.Duration
	ExceptWorkflows []string
	// AnyOrder lets the store return whichever runs it finds first.
	AnyOrder bool
	// OldestFirst orders by CreatedAt and ID, and is for open statuses only. The other order is by
	// UpdatedAt and ID, newest first.
	OldestFirst bool
	// AfterTime and AfterID are those of the previous page's last run.
	AfterTime time.Time
	AfterID   ID
}

// TimeOf returns the time by which the query orders a run.
func (q *ListQuery) TimeOf(run *Row) time.Time {
	if q.OldestFirst {
		return run.CreatedAt
	}
	return run.UpdatedAt
}

// Trouble returns the error that the run ended with, or the cause of its stall, or nothing.
func (r *Run) Trouble() Payload {
	if r.Status == Stalled {
		return r.StallCause().Cause
	}
	return r.Failure
}
