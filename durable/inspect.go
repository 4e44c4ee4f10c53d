package durable

import (
	"context"
	"encoding/json"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

type (
	// Status is where a run stands.
	Status = durabletype.Status
	// Summary is what a list shows of a run.
	Summary = durabletype.Summary
	// Description is a run in full: its summary, input, result, steps and signals.
	Description = durabletype.Description
	// Timeline is a page of a run's steps and signals.
	Timeline = durabletype.Timeline
	// StepInfo describes a step, wait, child start or mark.
	StepInfo = durabletype.StepInfo
	// SignalInfo describes an accepted signal.
	SignalInfo = durabletype.SignalInfo
	// Generation is a stretch of a run's life that an adoption or a retry ended.
	Generation = durabletype.Generation
	// Executor is one start of a worker process.
	Executor = durabletype.Executor
	// QueueInfo describes a queue.
	QueueInfo = durabletype.QueueInfo
	// Stall is why an open run can't go on as it is. Any build that hasn't stalled on the run tries it unasked,
	// so deploying code that fits is the whole repair. See also [Client.Retry], [Client.Accept] and [Client.Terminate].
	Stall = durabletype.Stall
	// Condition is one of the things that would wake a waiting run.
	Condition = durabletype.Condition
	// Cancellation is an accepted request to stop a run.
	Cancellation = durabletype.Cancellation
	// Intervention says who paused, resumed, retried, accepted, forked, cancelled or terminated a run, when and why.
	Intervention = durabletype.Intervention
	// Page is part of a list.
	Page = durabletype.Page
	// Counts is how many runs a filter selects, in all and in groups.
	Counts = durabletype.Counts
	// Grouping is what [Client.Count] groups runs by.
	Grouping = durabletype.Grouping
)

// A run is open in the first three states, and has ended in the others.
const (
	Queued    = durabletype.Queued
	Running   = durabletype.Running
	Waiting   = durabletype.Waiting
	Completed = durabletype.Completed
	Failed    = durabletype.Failed
	Cancelled = durabletype.Cancelled
)

// The groupings. The zero value makes no groups.
const (
	ByStatus    = durabletype.ByStatus
	ByWorkflow  = durabletype.ByWorkflow
	ByVersion   = durabletype.ByVersion
	ByErrorCode = durabletype.ByErrorCode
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

// Describe reads a run, with its latest 1,000 records.
func (c *Client) Describe(ctx context.Context, uid string) (*Description, error) {
	return c.engine.Inspector.Describe(ctx, uid)
}

// Timeline reads the records of a run that come before a position, which is another page's Earlier.
func (c *Client) Timeline(ctx context.Context, uid string, before int) (Timeline, error) {
	return c.engine.Inspector.Timeline(ctx, uid, before)
}

// Wait returns nil once a run has ended, in whatever way, and [ErrStalled] if it stalls.
func (c *Client) Wait(ctx context.Context, uid string) error { return c.engine.AwaitEnding(ctx, uid) }

// List reads a page of runs: open ones first, oldest first, then ended ones, latest first.
func (c *Client) List(ctx context.Context, filter Filter) (Page, error) {
	return c.engine.Inspector.List(ctx, durabletype.Filter(filter))
}

// Count counts the runs that a filter selects, whatever its Limit and Cursor. It is exact, so its time grows with their number.
func (c *Client) Count(ctx context.Context, filter Filter, by Grouping) (Counts, error) {
	return c.engine.Inspector.Count(ctx, durabletype.Filter(filter), by)
}

// Operations is the state of a deployment, and this process's part in it.
type Operations struct {
	durabletype.Overview
	// Durable is false in memory.
	Durable bool
	// Serving is set while this process claims runs.
	Serving bool
	// Version is this process's application version.
	Version string
}

// Operations reads the state of the deployment. With an error, the process's own part is still filled in.
func (c *Client) Operations(ctx context.Context) (Operations, error) {
	overview, err := c.engine.Inspector.Overview(ctx)
	return Operations{Overview: overview, Durable: c.postgres != nil, Serving: c.worker.Claims(), Version: c.config.Version}, err
}

// Outline sums up a run's whole history, of which [Client.Describe] has only the latest page.
func (c *Client) Outline(ctx context.Context, uid string) (durabletype.Outline, error) {
	return c.engine.Inspector.Outline(ctx, uid)
}

// Published lists the names under which a run has published.
func (c *Client) Published(ctx context.Context, uid string) (durabletype.Published, error) {
	return c.engine.Inspector.Published(ctx, uid)
}

// WholeValue reads a step's result or a signal's value that a timeline has left out, by the name in its Omitted.
func (c *Client) WholeValue(ctx context.Context, uid, name string) (json.RawMessage, error) {
	return c.engine.Inspector.WholeValue(ctx, uid, name)
}

// Throughput counts the runs that ended lately, by queue, status and interval.
type Throughput = durabletype.Throughput

// Throughput counts the runs that ended in each of the last 60 intervals, which are whole seconds
// up to a day. It reads at most the latest 50,000 runs of each status, and says if there were more.
func (c *Client) Throughput(ctx context.Context, interval time.Duration) (Throughput, error) {
	return c.engine.Inspector.Throughput(ctx, interval)
}

// History is a run with all that it has recorded. Keep it as JSON, and package durabletest can replay it against later code.
type History = store.Export

// Export reads a run's history since it last continued as new. Its values are in clear, whatever the codec.
func (c *Client) Export(ctx context.Context, uid string) (*History, error) {
	return c.engine.Export(ctx, uid)
}
