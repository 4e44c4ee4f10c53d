package service

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
)

var _ interface {
	api.Scheduler
	api.ScheduleEditor
} = (*Backend)(nil)

// CreateSchedule implements api.ScheduleEditor, with the checks of a start.
func (b *Backend) CreateSchedule(ctx context.Context, req api.NewSchedule) error {
	engine, ok := b.engine.(api.ScheduleEditor)
	if !ok {
		return wire.ErrUnsupported
	}
	entry, err := b.entry(req.Workflow)
	if err != nil {
		return err
	}
	if req.Arguments, err = entry.Arguments.Check(req.Arguments, namesOf(req.Origin, entry).Arguments); err == nil {
		err = entry.Ready(req.Arguments)
	}
	if err != nil {
		return invalid("arguments", err)
	}
	return engine.CreateSchedule(ctx, req)
}

// DeleteSchedule implements api.ScheduleEditor.
func (b *Backend) DeleteSchedule(ctx context.Context, name string) error {
	if engine, ok := b.engine.(api.ScheduleEditor); ok {
		return engine.DeleteSchedule(ctx, name)
	}
	return wire.ErrUnsupported
}

// PauseSchedule implements api.Scheduler.
func (b *Backend) PauseSchedule(ctx context.Context, req api.ScheduleRequest) error {
	if engine, ok := b.engine.(api.Scheduler); ok {
		return engine.PauseSchedule(ctx, req)
	}
	return wire.ErrUnsupported
}

// ResumeSchedule implements api.Scheduler.
func (b *Backend) ResumeSchedule(ctx context.Context, req api.ScheduleRequest) error {
	if engine, ok := b.engine.(api.Scheduler); ok {
		return engine.ResumeSchedule(ctx, req)
	}
	return wire.ErrUnsupported
}

// TriggerSchedule implements api.Scheduler.
func (b *Backend) TriggerSchedule(ctx context.Context, req api.ScheduleRequest, uid string) (wire.Run, error) {
	if engine, ok := b.engine.(api.Scheduler); ok {
		return engine.TriggerSchedule(ctx, req, uid)
	}
	return wire.Run{}, wire.ErrUnsupported
}

// BackfillSchedule implements api.Scheduler.
func (b *Backend) BackfillSchedule(ctx context.Context, req api.ScheduleRequest, from, to time.Time) error {
	if engine, ok := b.engine.(api.Scheduler); ok {
		return engine.BackfillSchedule(ctx, req, from, to)
	}
	return wire.ErrUnsupported
}
