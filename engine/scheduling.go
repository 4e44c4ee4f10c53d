package engine

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/schedules"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Schedules returns the keeper of the store's schedules.
func (e *Engine) Schedules() schedules.Keeper { return schedules.Keeper{Runner: e.Runner} }

// PutSchedule creates a schedule whose runs are started like start, or updates the one of that name.
func (e *Engine) PutSchedule(ctx context.Context, s store.Schedule, start store.Start) error {
	return e.Interceptors.Starting(ctx, &start, durabletype.StartCall{Schedule: names.Tidy(s.Name)}, func(ctx context.Context) error {
		run, err := e.prepare(start)
		if err != nil {
			return err
		}
		return e.Schedules().Put(ctx, s, run)
	})
}

// TriggerSchedule starts a run of a schedule now, or finds the one that has the uid.
func (e *Engine) TriggerSchedule(ctx context.Context, call schedules.Call, uid string) (store.Started, error) {
	if err := e.tidyUIDs(ctx, nil, &uid); err != nil {
		return store.Started{}, err
	}
	return e.Schedules().Trigger(ctx, call, uid)
}
