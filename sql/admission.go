package sql

import (
	"cmp"
	"context"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// This file is what touches the queues that have limits. The migration that makes the table of candidates explains it.

const (
	// spareDepth allows for a few candidates whose runs no longer wait.
	spareDepth = 32
	// sweepDepth is how many candidates of a lane one sweep may remove.
	sweepDepth = 10_000
	// hurriedGrowth is how many candidates move up for each that is removed, where many may be left to remove.
	hurriedGrowth = 2
)

func (x *exchange) addQueueLocks() {
	for _, queue := range x.b.QueueLocks {
		query(&x.pipeline, func(q *db.Queries) ([]db.LockQueueRow, error) { return q.LockQueue(x.ctx, queue.Queue) },
			func(rows []db.LockQueueRow) error {
				if queue.Locked = len(rows) > 0; !queue.Locked {
					return nil
				}
				return cmp.Or(fromJSON(rows[0].Limits, &queue.Limits), fromJSON(rows[0].Recent, &queue.Recent))
			})
		// This counts in a later statement than the one that took the lock, so it sees every admission before.
		query(&x.pipeline, func(q *db.Queries) ([]db.RunningByKeyRow, error) { return q.RunningByKey(x.ctx, queue.Queue) },
			func(rows []db.RunningByKeyRow) error {
				queue.Running = make(map[string]int, len(rows))
				for _, row := range rows {
					queue.Running[row.Key] = int(row.Runs)
				}
				if queue.Locked {
					x.readCandidates(queue)
				}
				return nil
			})
	}
}

func (x *exchange) readCandidates(queue *store.QueueLock) {
	perKey, depth := queue.Limits.PerKey, queue.Room+spareDepth+queue.Further
	for key, runs := range queue.Running {
		if perKey > 0 && key != "" {
			depth += runs // Each run may keep one of its key's candidates out.
		}
	}
	tidy := db.TidyCandidatesParams{
		Queue: queue.Queue, Routes: queue.Routes, Depth: int32(depth), PerKey: int32(min(perKey, depth)), Wanted: int32(min(cmp.Or(perKey, queue.Room), depth)),
	}
	if queue.Further > 0 {
		tidy.Growth = hurriedGrowth
	}
	x.followUp.exec(allowSorts(x.ctx, false))
	x.followUp.exec(func(q *db.Queries) error { return q.TidyCandidates(x.ctx, tidy) })
	query(&x.followUp, func(q *db.Queries) ([]db.CandidatesRow, error) {
		return q.Candidates(x.ctx, queue.Routes, queue.Queue, tidy.Depth)
	}, func(rows []db.CandidatesRow) error {
		queue.Candidates = column(rows, func(row db.CandidatesRow) store.Candidate {
			return store.Candidate{
				ID: row.RunID.Bytes, Key: row.Key, Priority: durabletype.Priority(-row.Rank), Since: row.QueuedAt.Time, Begun: row.Begun, Unread: row.Unread,
			}
		})
		return nil
	})
	x.followUp.exec(allowSorts(x.ctx, true))
}

func allowSorts(ctx context.Context, allowed bool) func(*db.Queries) error {
	return func(q *db.Queries) error { return q.AllowSorts(ctx, allowed) }
}

// lockLimits keeps a queue's limits from being set, whether or not it has any.
func (s *Store) lockLimits(ctx context.Context, queue string) func(*db.Queries) error {
	return func(q *db.Queries) error { return q.LockLimits(ctx, s.schema.workerPrefix()+"limits "+queue) }
}

// SetLimits implements [store.Finder].
func (s *Store) SetLimits(ctx context.Context, queue string, limits durabletype.Limits, from []durabletype.Executor) (bool, error) {
	// The heartbeats are read in a later statement than the lock, so they include that of whoever held it before.
	return fetch(ctx, s.schema, s.pool, s.lockLimits(ctx, queue), func(q *db.Queries) (bool, error) {
		return q.SetLimits(ctx, queue, column(from, func(x durabletype.Executor) string { return x.ID }), toJSON(limits))
	})
}

// removeSpentCandidates tidies the lanes that no admission may come back to, as when a version is gone or limits are lifted.
func (s *Store) removeSpentCandidates(ctx context.Context) error {
	const lanesPerSweep = 1000
	planEachTime := func(q *db.Queries) error { return q.PlanEachTime(ctx, false) }
	lanes, err := fetch(ctx, s.schema, s.pool, planEachTime, func(q *db.Queries) ([]db.SpentLanesRow, error) { return q.SpentLanes(ctx, lanesPerSweep) })
	for i := 0; i < len(lanes) && err == nil; i++ {
		lane, p := lanes[i], &pipeline{schema: s.schema}
		p.exec(s.lockLimits(ctx, lane.Queue))
		p.exec(func(q *db.Queries) error { return q.AwaitQueue(ctx, lane.Queue) })
		p.exec(s.tuneHousekeeping(ctx))
		p.exec(allowSorts(ctx, false))
		p.exec(func(q *db.Queries) error {
			return q.TidyCandidates(ctx, db.TidyCandidatesParams{Queue: lane.Queue, Routes: []string{lane.Route}, Depth: sweepDepth, Wanted: 1, Growth: hurriedGrowth})
		})
		err = p.commit(ctx, s.pool)
	}
	return err
}
