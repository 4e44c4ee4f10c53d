package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/api/internal/towire"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/names"
)

var _ interface {
	Scheduler
	ScheduleEditor
} = (*Library)(nil)

// Schedules implements Inspector.
func (l *Library) Schedules(ctx context.Context) ([]wire.Schedule, error) {
	schedules, err := l.client.Schedules(ctx)
	return towire.Each(schedules, func(s durable.ScheduleInfo) wire.Schedule {
		return wire.Schedule{
			Name: s.Name, Workflow: s.Workflow, Queue: s.Queue, Cron: s.Cron, TimeZone: cmp.Or(s.TimeZone, "UTC"), Next: s.Next.UTC(), LastUID: s.LastUID,
			Skipped: s.Skipped, Paused: s.Paused, Backfill: s.Backfill, Interventions: towire.Each(s.Interventions, towire.Intervention),
		}
	}), err
}

// CreateSchedule implements ScheduleEditor.
func (l *Library) CreateSchedule(ctx context.Context, req NewSchedule) error {
	handler, _, err := l.prepareStart(ctx, req.Origin, req.Workflow, req.Queue)
	if err != nil {
		return err
	}
	existing, err := l.client.Schedules(ctx)
	if err != nil {
		return err
	}
	// Storing it again would drop options that the API doesn't show.
	if slices.ContainsFunc(existing, func(s durable.ScheduleInfo) bool { return s.Name == req.Name }) {
		return wire.ErrConflict.Withf("there is already a schedule named %q; delete it first, or choose another name", req.Name)
	}
	schedule := durable.Schedule{Name: req.Name, Cron: req.Cron, TimeZone: req.TimeZone, Overlap: durable.Overlap(req.Overlap), CatchUp: durable.CatchUp(req.CatchUp)}
	return handler.Schedule(ctx, l.client, schedule, req.Arguments, durable.OnQueue(names.Queue(req.Queue)))
}

// DeleteSchedule implements ScheduleEditor.
func (l *Library) DeleteSchedule(ctx context.Context, name string) error {
	return l.client.Unschedule(ctx, name)
}

// PauseSchedule implements Scheduler.
func (l *Library) PauseSchedule(ctx context.Context, req ScheduleRequest) error {
	return l.client.PauseSchedule(ctx, req.Name, req.options()...)
}

// ResumeSchedule implements Scheduler.
func (l *Library) ResumeSchedule(ctx context.Context, req ScheduleRequest) error {
	return l.client.ResumeSchedule(ctx, req.Name, req.options()...)
}

// TriggerSchedule implements Scheduler.
func (l *Library) TriggerSchedule(ctx context.Context, req ScheduleRequest, uid string) (wire.Run, error) {
	run, err := l.client.TriggerSchedule(ctx, req.Name, uid, req.options()...)
	if err != nil {
		return wire.Run{}, err
	}
	return l.Describe(ctx, run.UID)
}

// BackfillSchedule implements Scheduler.
func (l *Library) BackfillSchedule(ctx context.Context, req ScheduleRequest, from, to time.Time) error {
	return l.client.BackfillSchedule(ctx, req.Name, from, to, req.options()...)
}

func (req ScheduleRequest) options() []durable.Option {
	options := []durable.Option{durable.By(req.Caller), durable.Because(req.Reason)}
	if req.Overlapping {
		options = append(options, durable.Overlapping())
	}
	return options
}
