package sql

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// This file implements [engine.Inspector].

// sendInquiry sends questions that runs don't depend on.
func (s *Store) sendInquiry(ctx context.Context, p *pipeline) error {
	if err := s.inquiries.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.inquiries.Release(1)
	return p.send(ctx, s.pool)
}

// inquire is fetch for one such question.
func inquire[T any](ctx context.Context, s *Store, prelude func(*db.Queries) error, call func(*db.Queries) (T, error)) (answer T, err error) {
	err = s.sendInquiry(ctx, oneQuery(s.schema, prelude, call, &answer))
	return answer, err
}

// List implements [engine.Inspector].
func (s *Store) List(ctx context.Context, list engine.ListQuery) ([]engine.Run, error) {
	params := db.ListLatestFirstParams{
		Statuses:  column(list.Statuses, func(status durabletype.Status) string { return string(status) }),
		AfterTime: toTime(list.AfterTime), AfterID: toUUID(list.AfterID), AtMost: int32(list.Limit),
		UID: list.UID, UIDPrefix: list.UIDPrefix, Workflow: list.Workflow, Queue: list.Queue, ParentUID: list.ParentUID,
	}
	if list.AfterTime.IsZero() {
		if params.AfterTime = (pgtype.Timestamptz{InfinityModifier: pgtype.Infinity, Valid: true}); list.OldestFirst {
			params.AfterTime.InfinityModifier = pgtype.NegativeInfinity
		}
	}
	planEachTime := func(q *db.Queries) error { return q.PlanEachTime(ctx) }
	states, err := inquire(ctx, s, planEachTime, func(q *db.Queries) ([]db.RunState, error) {
		if list.OldestFirst {
			return q.ListOldestFirst(ctx, db.ListOldestFirstParams(params))
		}
		return q.ListLatestFirst(ctx, params)
	})
	if err != nil {
		return nil, err
	}
	return convert(states, fromFullState)
}

// Timeline implements [engine.Inspector].
func (s *Store) Timeline(ctx context.Context, page engine.TimelineQuery) ([]engine.Record, []engine.Message, error) {
	run, limit, maxValue := toUUID(page.Run), int32(page.Limit), int32(page.MaxValue)
	var records []db.LatestRecordsRow
	var signals []db.LatestSignalsRow
	p := oneQuery(s.schema, s.tune(ctx), func(q *db.Queries) ([]db.LatestRecordsRow, error) {
		return q.LatestRecords(ctx, maxValue, run, int32(page.Before), limit)
	}, &records)
	query(p, func(q *db.Queries) ([]db.LatestSignalsRow, error) {
		return q.LatestSignals(ctx, maxValue, run, engine.SignalPrefix, limit)
	}, into(&signals))
	err := s.sendInquiry(ctx, p)
	slices.Reverse(records)
	slices.Reverse(signals)
	return column(records, func(row db.LatestRecordsRow) engine.Record { return fromJournal(db.Journal(row)) }),
		column(signals, func(row db.LatestSignalsRow) engine.Message { return fromMessage(db.Message(row)) }), err
}

// ReadPosts implements [engine.Inspector].
func (s *Store) ReadPosts(ctx context.Context, run engine.ID, kind engine.PostKind, name string, after, limit int) ([]engine.Post, error) {
	rows, err := inquire(ctx, s, s.tune(ctx), func(q *db.Queries) ([]db.PostsAfterRow, error) {
		return q.PostsAfter(ctx, db.PostsAfterParams{RunID: toUUID(run), Kind: string(kind), Name: name, After: int64(after), AtMost: int32(limit)})
	})
	return column(rows, func(row db.PostsAfterRow) engine.Post {
		return engine.Post{Run: run, Kind: kind, Name: name, Offset: int(row.Position), Value: engine.Payload(row.Value), At: row.At.Time}
	}), err
}

// Backlogs implements [engine.Inspector].
func (s *Store) Backlogs(ctx context.Context) ([]engine.Backlog, error) {
	rows, err := inquire(ctx, s, s.tune(ctx), func(q *db.Queries) ([]db.BacklogsRow, error) { return q.Backlogs(ctx) })
	return column(rows, func(row db.BacklogsRow) engine.Backlog {
		return engine.Backlog{Queue: row.Queue, Runs: int(row.Runs), OldestWait: max(row.Now.Time.Sub(row.Since.Time), 0)}
	}), err
}

// Replicated implements [engine.Inspector].
func (s *Store) Replicated(ctx context.Context) (bool, error) {
	return inquire(ctx, s, nil, func(q *db.Queries) (bool, error) { return q.Replicated(ctx) })
}

// Schedules implements [engine.Inspector].
func (s *Store) Schedules(ctx context.Context) ([]engine.Schedule, error) {
	rows, err := inquire(ctx, s, nil, func(q *db.Queries) ([]db.Schedule, error) { return q.Schedules(ctx) })
	if err != nil {
		return nil, err
	}
	return convert(rows, fromSchedule)
}

// DeleteSchedule implements [engine.Inspector].
func (s *Store) DeleteSchedule(ctx context.Context, name string) (bool, error) {
	deleted, err := inquire(ctx, s, nil, func(q *db.Queries) (int64, error) { return q.DeleteSchedule(ctx, name) })
	return deleted > 0, err
}
