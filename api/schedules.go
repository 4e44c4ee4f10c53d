package api

import (
	"context"
	"encoding/json"
	"time"

	"github.com/datalayer/datalayer-durable/api/internal/params"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// Scheduler lets an operator intervene in a schedule. A Backend that doesn't implement it answers 501 there.
type Scheduler interface {
	// PauseSchedule drops a schedule's ticks, and ends its backfill.
	PauseSchedule(ctx context.Context, req ScheduleRequest) error
	// ResumeSchedule has it go on from its next tick.
	ResumeSchedule(ctx context.Context, req ScheduleRequest) error
	// TriggerSchedule starts a run of it now, or returns the one that has the uid.
	TriggerSchedule(ctx context.Context, req ScheduleRequest, uid string) (wire.Run, error)
	// BackfillSchedule gives a run to each of its past ticks in a range that has none.
	BackfillSchedule(ctx context.Context, req ScheduleRequest, from, to time.Time) error
}

// ScheduleRequest names the schedule that a command is for.
type ScheduleRequest struct {
	Origin
	Name, Reason string
	// Overlapping exempts the runs of a trigger or a backfill from the overlap policy.
	Overlapping bool
}

// scheduleCommand reads what all of the commands have, and leaves the rest of the body to handle.
func (s *Server) scheduleCommand(handle func(*request, *body, Scheduler, ScheduleRequest) error) func(*request) error {
	return func(r *request) error {
		scheduler, err := optional[Scheduler](s.cfg.Backend, "change a schedule")
		if err != nil {
			return err
		}
		b := r.body()
		return handle(r, b, scheduler, ScheduleRequest{Origin: r.origin, Name: r.written.path["name"], Reason: b.text("reason", params.CheckReason)})
	}
}

func pauseOrResume(command func(Scheduler, context.Context, ScheduleRequest) error) func(*request, *body, Scheduler, ScheduleRequest) error {
	return func(r *request, b *body, scheduler Scheduler, req ScheduleRequest) error {
		if err := b.done(); err != nil {
			return err
		}
		return replyDone(r, func(ctx context.Context) error { return command(scheduler, ctx, req) })
	}
}

func triggerSchedule(r *request, b *body, scheduler Scheduler, req ScheduleRequest) error {
	uid := b.uid("task_uid")
	req.Overlapping = b.flag("overlapping")
	if err := b.done(); err != nil {
		return err
	}
	return replyRun(r, func(ctx context.Context) (wire.Run, error) { return scheduler.TriggerSchedule(ctx, req, uid) })
}

func backfillSchedule(r *request, b *body, scheduler Scheduler, req ScheduleRequest) error {
	from, to := b.moment("from"), b.moment("to")
	req.Overlapping = b.flag("overlapping")
	if err := b.done(); err != nil {
		return err
	}
	return replyDone(r, func(ctx context.Context) error { return scheduler.BackfillSchedule(ctx, req, from, to) })
}

// flag returns a field that is true or false, or false if there is none.
func (b *body) flag(field string) (set bool) {
	if raw := b.take(field); raw != nil && json.Unmarshal(raw, &set) != nil {
		b.fail(wire.ErrInvalid.Withf("%s must be true or false", field))
	}
	return set
}

// moment returns a required field that is a time.
func (b *body) moment(field string) time.Time {
	at, err := time.Parse(time.RFC3339, b.text(field, params.RequireName))
	if err != nil {
		b.fail(wire.ErrInvalid.Withf("%s must be a time with its zone, like 2026-03-02T08:00:00Z", field))
	}
	return at
}
