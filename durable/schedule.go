package durable

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Schedule says when a workflow is started. Each tick gets at most one run, however many workers there
// are. Its uid is the name, "@", and the tick's time in UTC, which is also its "tick" label.
type Schedule struct {
	Name string
	// Cron has five fields, or six with seconds first, or is like "@daily" or "@every 90s".
	Cron string
	// TimeZone is like "America/New_York", and defaults to UTC. A time of day that a clock change
	// repeats ticks once, and one that it skips ticks when the clock jumps.
	TimeZone string
	// Overlap defaults to OverlapSkip.
	Overlap Overlap
	// CatchUp defaults to CatchUpLatest.
	CatchUp CatchUp
}

type (
	// Overlap is a schedule's policy for a tick that comes while its previous run is open.
	Overlap = durabletype.Overlap
	// CatchUp is a schedule's policy for ticks that it has missed.
	CatchUp = durabletype.CatchUp
)

// What a tick does while the schedule's previous run is open.
const (
	OverlapSkip  = durabletype.OverlapSkip  // It is dropped.
	OverlapAllow = durabletype.OverlapAllow // It starts all the same.
	OverlapWait  = durabletype.OverlapWait  // It starts when that run ends.
)

// Which of the ticks that passed with no worker, or during a wait, still get a run.
const (
	CatchUpLatest = durabletype.CatchUpLatest // The last one.
	CatchUpAll    = durabletype.CatchUpAll    // Each. It can't go with OverlapSkip.
	CatchUpNone   = durabletype.CatchUpNone   // None that no worker saw within a minute.
)

// Schedule stores a schedule, or updates the one of that name. Calling it at every start-up is safe.
func (w Workflow[In, Out]) Schedule(ctx context.Context, client *Client, schedule Schedule, input In, options ...Option) error {
	start, err := w.describe(verbSchedule, "", input, options)
	if err != nil {
		return err
	}
	return client.engine.PutSchedule(ctx, store.Schedule{
		Name: schedule.Name, Cron: schedule.Cron, TimeZone: schedule.TimeZone, Overlap: schedule.Overlap, CatchUp: schedule.CatchUp,
	}, start.Start)
}

// Unschedule deletes a schedule. The runs it has started go on.
func (c *Client) Unschedule(ctx context.Context, name string) error {
	return c.engine.DeleteSchedule(ctx, name)
}

// ScheduleInfo describes a stored schedule.
type ScheduleInfo struct {
	Schedule
	Workflow, Queue string
	// Next is the earliest tick that is still to be handled.
	Next time.Time
	// LastUID is the uid of the latest run that it started.
	LastUID string
}

// Schedules lists the schedules by name.
func (c *Client) Schedules(ctx context.Context) ([]ScheduleInfo, error) {
	stored, err := c.engine.Schedules(ctx)
	infos := make([]ScheduleInfo, len(stored))
	for i, s := range stored {
		infos[i] = ScheduleInfo{Schedule{s.Name, s.Cron, s.TimeZone, s.Overlap, s.CatchUp}, s.Workflow, s.Queue, s.Next, s.LastUID}
	}
	return infos, err
}
