package sql

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// This file implements [engine.Finder], and the heartbeats that package recovery keeps.

func (s *Store) findIDs(ctx context.Context, call func(*db.Queries) ([]pgtype.UUID, error)) ([]engine.ID, error) {
	ids, err := fetch(ctx, s.schema, s.pool, s.tune(ctx), call)
	return fromUUIDs(ids), err
}

func (s *Store) findRows(ctx context.Context, call func(*db.Queries) ([]db.RunState, error)) ([]engine.Row, error) {
	states, err := fetch(ctx, s.schema, s.pool, s.tune(ctx), call)
	if err != nil {
		return nil, err
	}
	return convert(states, fromState)
}

// Due implements [engine.Finder].
func (s *Store) Due(ctx context.Context, limit int) (due engine.Due, err error) {
	p := &pipeline{schema: s.schema}
	p.exec(s.tune(ctx))
	var runs []pgtype.UUID
	var next db.NextDueRow
	query(p, func(q *db.Queries) ([]pgtype.UUID, error) { return q.DueRuns(ctx, int32(limit)) }, into(&runs))
	query(p, func(q *db.Queries) (db.NextDueRow, error) { return q.NextDue(ctx) }, into(&next))
	if err := p.send(ctx, s.pool); err != nil {
		return due, err
	}
	due.Runs = fromUUIDs(runs)
	due.Note(next.Run.Time, next.Now.Time)
	due.Schedules = due.Note(next.Schedule.Time, next.Now.Time)
	return due, nil
}

// Cascading implements [engine.Finder].
func (s *Store) Cascading(ctx context.Context, limit int) ([]engine.ID, error) {
	return s.findIDs(ctx, func(q *db.Queries) ([]pgtype.UUID, error) { return q.CascadingRuns(ctx, int32(limit)) })
}

// ChildrenToCancel implements [engine.Finder].
func (s *Store) ChildrenToCancel(ctx context.Context, parent, after engine.ID, limit int) ([]engine.ID, error) {
	return s.findIDs(ctx, func(q *db.Queries) ([]pgtype.UUID, error) {
		return q.ChildrenToCancel(ctx, toUUID(parent), toUUID(after), int32(limit))
	})
}

// Owned implements [engine.Finder].
func (s *Store) Owned(ctx context.Context, executor string) ([]engine.Row, error) {
	return s.findRows(ctx, func(q *db.Queries) ([]db.RunState, error) { return q.OwnedRuns(ctx, executor) })
}

// Orphans implements [engine.Finder].
func (s *Store) Orphans(ctx context.Context, limit int) ([]engine.Row, error) {
	return s.findRows(ctx, func(q *db.Queries) ([]db.RunState, error) { return q.OrphanedRuns(ctx, int32(limit)) })
}

// Stranded implements [engine.Finder].
func (s *Store) Stranded(ctx context.Context, served []engine.Lane, patience time.Duration, limit int) (ids []engine.ID, err error) {
	lanes := column(served, func(lane engine.Lane) string { return lane.Queue + " " + lane.Route })
	queues := column(served, func(lane engine.Lane) string { return lane.Queue })
	routes := column(served, func(lane engine.Lane) string { return lane.Route })
	p := &pipeline{schema: s.schema}
	p.exec(s.tune(ctx))
	for _, find := range []func(*db.Queries) ([]pgtype.UUID, error){
		func(q *db.Queries) ([]pgtype.UUID, error) {
			return q.RunsOnUnservedLanes(ctx, engine.PinnedPrefix, lanes, int32(limit))
		},
		func(q *db.Queries) ([]pgtype.UUID, error) { return q.RunsHeldWithoutLimits(ctx, int32(limit)) },
		func(q *db.Queries) ([]pgtype.UUID, error) {
			return q.RunsWithStaleJobs(ctx, toInterval(patience), int32(limit))
		},
		func(q *db.Queries) ([]pgtype.UUID, error) {
			return q.RunsWithoutJobs(ctx, queues, routes, toInterval(patience))
		},
	} {
		query(p, find, func(found []pgtype.UUID) error { ids = append(ids, fromUUIDs(found)...); return nil })
	}
	err = p.send(ctx, s.pool)
	return ids, err
}

// Compact implements [engine.Finder].
func (s *Store) Compact(ctx context.Context) error {
	p := &pipeline{schema: s.schema}
	p.exec(func(q *db.Queries) error { return q.Begin(ctx) })
	p.exec(func(q *db.Queries) error { return q.CompactJobs(ctx) })
	p.exec(func(q *db.Queries) error { return q.Commit(ctx) })
	return p.send(ctx, s.pool)
}

// Purge implements [engine.Finder].
func (s *Store) Purge(ctx context.Context, age time.Duration, limit int) (int, error) {
	deleted, err := fetch(ctx, s.schema, s.pool, s.tune(ctx), func(q *db.Queries) (int64, error) {
		return q.PurgeRuns(ctx, toInterval(age), int32(limit))
	})
	return int(deleted), err
}

// SetLimits implements [engine.Finder].
func (s *Store) SetLimits(ctx context.Context, queue string, limits durabletype.Limits) error {
	return execute(ctx, s.schema, s.pool, func(q *db.Queries) error {
		if limits == (durabletype.Limits{}) {
			return q.RemoveLimits(ctx, queue)
		}
		return q.SetLimits(ctx, queue, toJSON(limits))
	})
}

// Beat records that an executor is alive.
func (s *Store) Beat(ctx context.Context, x durabletype.Executor) error {
	return execute(ctx, s.schema, s.beats, func(q *db.Queries) error {
		return q.Beat(ctx, db.BeatParams{
			ID: x.ID, Name: x.Name, Version: x.Version, Queues: x.Queues, Workflows: x.Workflows,
			Draining: x.Draining, DeadAfter: toInterval(x.DeadAfter),
		})
	})
}

// Leave removes an executor's heartbeat.
func (s *Store) Leave(ctx context.Context, id string) error {
	return execute(ctx, s.schema, s.beats, func(q *db.Queries) error { return q.Leave(ctx, id) })
}

// Bury removes the heartbeats that have been silent for too long, and returns their names. It also
// ends the transactions older than patience that executors without a heartbeat have left open.
func (s *Store) Bury(ctx context.Context, patience time.Duration) ([]string, error) {
	names, err := fetch(ctx, s.schema, s.pool, nil, func(q *db.Queries) ([]string, error) { return q.BurySilent(ctx) })
	if err != nil {
		return nil, err
	}
	return names, execute(ctx, s.schema, s.pool, func(q *db.Queries) error {
		return q.EndDeadTransactions(ctx, toInterval(patience), s.schema.workerPrefix())
	})
}
