package durable

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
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
	serving := c.worker != nil && !c.worker.Executor().Draining
	return Operations{Overview: overview, Durable: c.postgres != nil, Serving: serving, Version: c.config.Version}, err
}
