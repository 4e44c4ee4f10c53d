package service

import (
	"context"
	"time"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
)

var _ api.Scheduler = (*Backend)(nil)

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
