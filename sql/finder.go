package sql

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// This file implements [store.Finder] and [store.Heartbeats].

type runFinder = func(*db.Queries) ([]pgtype.UUID, error)

func (s *Store) findIDs(ctx context.Context, call runFinder) ([]store.ID, error) {
	ids, err := fetch(ctx, s.schema, s.pool, s.tuneHousekeeping(ctx), call)
	return fromUUIDs(ids), err
}

func (s *Store) findRows(ctx context.Context, call func(*db.Queries) ([]db.RunState, error)) ([]store.Row, error) {
	states, err := fetch(ctx, s.schema, s.pool, s.tuneHousekeeping(ctx), call)
	if err != nil {
		return nil, err
	}
	return convert(states, fromState)
}

// Due implements [store.Finder].
func (s *Store) Due(ctx context.Context, limit int) (due store.Due, err error) {
	p := &pipeline{schema: s.schema}
	p.exec(s.tuneHousekeeping(ctx))
	var runs []pgtype.UUID
	var next db.NextDueRow
	query(p, func(q *db.Queries) ([]pgtype.UUID, error) { return q.DueRuns(ctx, int32(limit)) }, into(&runs))
	query(p, func(q *db.Queries) (db.NextDueRow, error) { return q.NextDue(ctx) }, into(&next))
	if err := p.commit(ctx, s.pool); err != nil {
		return due, err
	}
	due.Runs = fromUUIDs(runs)
	due.Note(next.Run.Time, next.Now.Time)
	due.Schedules = due.Note(next.Schedule.Time, next.Now.Time)
	return due, nil
}

// Cascading implements [store.Finder].
func (s *Store) Cascading(ctx context.Context, limit int) ([]store.Row, error) {
	return s.findRows(ctx, func(q *db.Queries) ([]db.RunState, error) { return q.CascadingRuns(ctx, int32(limit)) })
}

// WithChores implements [store.Finder].
func (s *Store) WithChores(ctx context.Context, limit int) ([]store.Row, error) {
	return s.findRows(ctx, func(q *db.Queries) ([]db.RunState, error) { return q.RunsWithChores(ctx, int32(limit)) })
}

// ChildrenToCancel implements [store.Finder].
func (s *Store) ChildrenToCancel(ctx context.Context, parent, after store.ID, limit int) ([]store.ID, error) {
	return s.findIDs(ctx, func(q *db.Queries) ([]pgtype.UUID, error) {
		return q.ChildrenToCancel(ctx, toUUID(parent), toUUID(after), int32(limit))
	})
}

// ChildrenToEnd implements [store.Finder].
func (s *Store) ChildrenToEnd(ctx context.Context, parent, after store.ID, limit int) ([]store.ID, error) {
	return s.findIDs(ctx, func(q *db.Queries) ([]pgtype.UUID, error) {
		return q.ChildrenToEnd(ctx, toUUID(parent), toUUID(after), int32(limit))
	})
}

// Owned implements [store.Finder].
func (s *Store) Owned(ctx context.Context, executor string) ([]store.Row, error) {
	return s.findRows(ctx, func(q *db.Queries) ([]db.RunState, error) { return q.OwnedRuns(ctx, executor) })
}

// Orphans implements [store.Finder].
func (s *Store) Orphans(ctx context.Context, limit int) ([]store.Row, error) {
	return s.findRows(ctx, func(q *db.Queries) ([]db.RunState, error) { return q.OrphanedRuns(ctx, int32(limit)) })
}

// Stalled implements [store.Finder].
func (s *Store) Stalled(ctx context.Context, afterTime time.Time, afterID store.ID, limit int) ([]store.Row, error) {
	return s.findRows(ctx, func(q *db.Queries) ([]db.RunState, error) {
		return q.StalledRuns(ctx, pgtype.Timestamptz{Time: afterTime, Valid: true}, toUUID(afterID), int32(limit))
	})
}

// Stranded implements [store.Finder].
func (s *Store) Stranded(ctx context.Context, isServed func(store.Lane) bool, patience time.Duration, limit int) (ids []store.ID, err error) {
	lanes, err := fetch(ctx, s.schema, s.pool, s.tuneHousekeeping(ctx), func(q *db.Queries) ([]db.LanesWithRunsRow, error) { return q.LanesWithRuns(ctx) })
	if err != nil {
		return nil, err
	}
	var served, abandoned []store.Lane
	for _, row := range lanes {
		if lane := store.Lane(row); isServed(lane) {
			served = append(served, lane)
		} else if lane.Pinned() {
			abandoned = append(abandoned, lane)
		}
	}
	p := &pipeline{schema: s.schema}
	p.exec(s.tuneHousekeeping(ctx))
	for _, find := range append([]runFinder{
		func(q *db.Queries) ([]pgtype.UUID, error) {
			queues, routes := laneColumns(abandoned)
			return q.RunsOnLanes(ctx, queues, routes, int32(limit))
		},
		func(q *db.Queries) ([]pgtype.UUID, error) { return q.RunsToAdmitWithoutLimits(ctx, int32(limit)) },
	}, jobFinders(ctx, served, patience, limit)...) {
		query(p, find, func(found []pgtype.UUID) error { ids = append(ids, fromUUIDs(found)...); return nil })
	}
	err = p.commit(ctx, s.pool)
	return ids, err
}

func laneColumns(lanes []store.Lane) (queues, routes []string) {
	return column(lanes, func(lane store.Lane) string { return lane.Queue }), column(lanes, func(lane store.Lane) string { return lane.Route })
}

// QueuesToAdmit implements [store.Finder].
func (s *Store) QueuesToAdmit(ctx context.Context) ([]string, error) {
	return fetch(ctx, s.schema, s.pool, s.tuneHousekeeping(ctx), func(q *db.Queries) ([]string, error) { return q.QueuesWithCandidates(ctx) })
}

// Purge implements [store.Finder].
func (s *Store) Purge(ctx context.Context, age time.Duration, limit int) (int, error) {
	return s.purge(ctx, age, limit, nil)
}

// Delete implements [store.Finder].
func (s *Store) Delete(ctx context.Context, runs []store.Run) (int, error) {
	return s.purge(ctx, 0, 0, runs)
}

func (s *Store) purge(ctx context.Context, age time.Duration, limit int, named []store.Run) (int, error) {
	ids := column(named, func(run store.Run) pgtype.UUID { return toUUID(run.ID) })
	endedAts := column(named, func(run store.Run) pgtype.Timestamptz { return toTime(run.UpdatedAt) })
	deleted, err := fetch(ctx, s.schema, s.pool, s.tuneHousekeeping(ctx), func(q *db.Queries) (int64, error) {
		return q.PurgeRuns(ctx, toInterval(age), int32(limit), ids, endedAts)
	})
	return int(deleted), err
}

// Compact implements [store.Finder].
func (s *Store) Compact(ctx context.Context) error {
	return errors.Join(s.compactJobs(ctx), s.removeSpentCandidates(ctx))
}

// Beat records that an executor is alive.
func (s *Store) Beat(ctx context.Context, x durabletype.Executor) error {
	return execute(ctx, s.schema, s.beats, func(q *db.Queries) error {
		return q.Beat(ctx, db.BeatParams{
			ID: x.ID, Name: x.Name, Version: x.Version, Build: x.Build, Signals: toJSON(x.Signals), Queues: x.Queues, Workflows: x.Workflows,
			Limits: toJSON(x.Limits), Declared: toJSON(x.Declarations), Draining: x.Draining, DeadAfter: toInterval(x.DeadAfter),
		})
	})
}

// Leave removes an executor's heartbeat.
func (s *Store) Leave(ctx context.Context, id string) error {
	return execute(ctx, s.schema, s.beats, func(q *db.Queries) error { return q.Leave(ctx, id) })
}

// RemoveSilent removes the heartbeats that have been silent for too long, and returns their names. It also
// ends the transactions older than patience that executors without a heartbeat have left open, if the role may.
func (s *Store) RemoveSilent(ctx context.Context, patience time.Duration) ([]string, error) {
	var names, alive []string
	var mayEnd bool
	p := oneQuery(s.schema, nil, func(q *db.Queries) ([]string, error) { return q.RemoveSilent(ctx) }, &names)
	query(p, func(q *db.Queries) ([]string, error) { return q.ExecutorIDs(ctx) }, into(&alive))
	query(p, func(q *db.Queries) (bool, error) { return q.MayEndSessions(ctx) }, into(&mayEnd))
	if err := p.commit(ctx, s.pool); err != nil {
		return nil, err
	}
	if !mayEnd {
		return names, nil
	}
	p = &pipeline{schema: s.schema}
	p.exec(func(q *db.Queries) error { return q.ActAsLogin(ctx) })
	p.exec(func(q *db.Queries) error {
		return q.EndDeadTransactions(ctx, toInterval(patience), s.schema.workerPrefix(), alive)
	})
	return names, p.commit(ctx, s.pool)
}
