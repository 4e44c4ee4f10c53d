package durable

import (
	"context"
	"encoding/json"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/durable/internal/option"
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
	// Overlap is a schedule's policy for a tick that comes while its previous run is open, or that of [OneAtATime].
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

// OverlapReplace has a run cancel the earlier ones. It is for [OneAtATime] only.
const OverlapReplace = durabletype.OverlapReplace

// Which of the ticks that passed with no worker, or during a wait, still get a run.
const (
	CatchUpLatest = durabletype.CatchUpLatest // The last one.
	CatchUpAll    = durabletype.CatchUpAll    // Each. It can't go with OverlapSkip.
	CatchUpNone   = durabletype.CatchUpNone   // None that no worker saw within a minute.
)

// Schedule stores a schedule, or updates the one of that name. Calling it at every start-up is safe.
func (w Workflow[In, Out]) Schedule(ctx context.Context, client *Client, schedule Schedule, input In, options ...Option) error {
	start, err := w.describe(option.Schedule, "", input, options)
	if err != nil {
		return err
	}
	return client.engine.PutSchedule(ctx, store.Schedule{
		Name: schedule.Name, Cron: schedule.Cron, TimeZone: schedule.TimeZone, Overlap: schedule.Overlap, CatchUp: schedule.CatchUp,
	}, start.Start)
}

// Schedule is [Workflow.Schedule] for an input in JSON, with the checks of [Handler.Start].
func (h Handler) Schedule(ctx context.Context, client *Client, schedule Schedule, input json.RawMessage, options ...Option) error {
	if err := h.takes.CheckInput(input); err != nil {
		return err
	}
	return h.untyped().Schedule(ctx, client, schedule, input, options...)
}

// Unschedule deletes a schedule. The runs it has started go on.
func (c *Client) Unschedule(ctx context.Context, name string) error {
	return c.engine.Schedules().Delete(ctx, name)
}

// ScheduleInfo describes a stored schedule.
type ScheduleInfo struct {
	Schedule
	Workflow, Queue string
	// Next is the earliest tick that is still to be handled. In a pause it stays where it was.
	Next time.Time
	// LastUID is the uid of the latest run that it started under its overlap policy.
	LastUID string
	// Skipped counts the ticks that it has dropped since then, because that run was open.
	Skipped int
	Paused  bool
	// Backfill is nil unless one is under way.
	Backfill *Backfill
	// Interventions are its latest 20 pauses, resumes, triggers and backfills, oldest first.
	Interventions []Intervention
}

// Schedules lists the schedules by name.
func (c *Client) Schedules(ctx context.Context) ([]ScheduleInfo, error) {
	stored, err := c.engine.Schedules().List(ctx)
	infos := make([]ScheduleInfo, len(stored))
	for i, s := range stored {
		infos[i] = ScheduleInfo{
			Schedule: Schedule{s.Name, s.Cron, s.TimeZone, s.Overlap, s.CatchUp},
			Workflow: s.Workflow, Queue: s.Queue, Next: s.Next, LastUID: s.LastUID, Skipped: s.Skipped, Paused: s.Paused,
		}
		if s.Backfill != nil {
			infos[i].Backfill = new(s.Backfill.Backfill)
		}
		for _, noted := range s.Interventions {
			noted.At = noted.At.UTC()
			infos[i].Interventions = append(infos[i].Interventions, noted.Intervention)
		}
	}
	return infos, err
}
