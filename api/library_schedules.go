package api

import (
	"cmp"
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
)

var _ Scheduler = (*Library)(nil)

// Schedules implements Inspector.
func (l *Library) Schedules(ctx context.Context) ([]wire.Schedule, error) {
	schedules, err := l.client.Schedules(ctx)
	return mapped(schedules, func(s durable.ScheduleInfo) wire.Schedule {
		return wire.Schedule{
			Name: s.Name, Workflow: s.Workflow, Queue: s.Queue, Cron: s.Cron, TimeZone: cmp.Or(s.TimeZone, "UTC"), Next: s.Next.UTC(), LastUID: s.LastUID,
			Paused: s.Paused, Backfill: s.Backfill, Interventions: mapped(s.Interventions, wireIntervention),
		}
	}), err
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
