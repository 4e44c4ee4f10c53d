package sql

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
	"github.com/datalayer/datalayer-durable/sql/internal/search"
)

// This file implements [store.Inspector].

// withPermit calls ask while it holds one of the permits.
func withPermit(ctx context.Context, permits *semaphore.Weighted, ask func() error) error {
	if err := permits.Acquire(ctx, 1); err != nil {
		return err
	}
	defer permits.Release(1)
	return ask()
}

// inquire is fetch under one of the permits.
func inquire[T any](ctx context.Context, s *Store, permits *semaphore.Weighted, prelude func(*db.Queries) error, call func(*db.Queries) (T, error)) (answer T, err error) {
	err = withPermit(ctx, permits, func() error { return oneQuery(s.schema, prelude, call, &answer).commit(ctx, s.pool) })
	return answer, err
}

// find runs a statement of package search.
func find[T any](ctx context.Context, s *Store, list store.ListQuery, statement search.Statement) (found []T, err error) {
	p := &pipeline{schema: s.schema}
	p.exec(func(q *db.Queries) error { return q.PlanEachTime(ctx, list.Limit > 0) })
	query(p, func(*db.Queries) ([]T, error) {
		rows, err := p.Query(ctx, statement.Text, statement.Args)
		if err != nil {
			return nil, err
		}
		return pgx.CollectRows(rows, pgx.RowToStructByNameLax[T])
	}, into(&found))
	permits := s.searches
	if list.UID != "" {
		permits = s.lookups
	}
	err = withPermit(ctx, permits, func() error { return p.commit(ctx, s.pool) })
	return found, err
}

// findLed runs a search, having first measured its filters if it has a choice between them.
func findLed[T any](ctx context.Context, s *Store, list store.ListQuery, compose func([]search.Size) search.Statement) (_ []T, err error) {
	var sizes []search.Size
	if statement, needed := search.Sizes(list); needed && !s.unindexed.Load() {
		// It walks indexes as a page does, even for a count.
		if sizes, err = find[search.Size](ctx, s, store.ListQuery{Filter: durabletype.Filter{Limit: 1}}, statement); err != nil {
			return nil, err
		}
	}
	return find[T](ctx, s, list, compose(sizes))
}

// List implements [store.Inspector].
func (s *Store) List(ctx context.Context, list store.ListQuery) ([]store.Run, error) {
	rows, err := findLed[db.RunState](ctx, s, list, func(sizes []search.Size) search.Statement { return search.List(list, sizes, !s.unindexed.Load()) })
	if err != nil {
		return nil, err
	}
	return convert(rows, fromFullState)
}

// Count implements [store.Inspector].
func (s *Store) Count(ctx context.Context, list store.ListQuery, by durabletype.Grouping) ([]durabletype.Group, error) {
	return findLed[durabletype.Group](ctx, s, list, func(sizes []search.Size) search.Statement { return search.Count(list, sizes, by) })
}

// Timeline implements [store.Inspector].
func (s *Store) Timeline(ctx context.Context, page store.TimelineQuery) ([]store.Record, []store.Signal, error) {
	run, limit, maxValue := toUUID(page.Run), int32(page.Limit), int32(page.MaxValue)
	var records []db.LatestRecordsRow
	var signals []db.LatestSignalsRow
	p := oneQuery(s.schema, s.tune(ctx), func(q *db.Queries) ([]db.LatestRecordsRow, error) {
		return q.LatestRecords(ctx, maxValue, run, int32(page.Before), limit)
	}, &records)
	query(p, func(q *db.Queries) ([]db.LatestSignalsRow, error) {
		return q.LatestSignals(ctx, db.LatestSignalsParams{MaxValue: maxValue, RunID: run, SignalPrefix: store.SignalPrefix, UpdatePrefix: store.UpdatePrefix, AtMost: limit})
	}, into(&signals))
	err := withPermit(ctx, s.lookups, func() error { return p.commit(ctx, s.pool) })
	slices.Reverse(records)
	slices.Reverse(signals)
	return column(records, func(row db.LatestRecordsRow) store.Record { return fromJournal(db.Journal(row)) }),
		column(signals, func(row db.LatestSignalsRow) store.Signal {
			message := db.Message{Seq: row.Seq, At: row.At, Topic: row.Topic, SentBy: row.SentBy, Value: row.Value}
			return store.Signal{Message: fromMessage(message), Taken: row.Taken}
		}), err
}

// ReadPublications implements [store.Inspector].
func (s *Store) ReadPublications(ctx context.Context, run store.ID, kind store.PublicationKind, name string, after, limit int) ([]store.Publication, error) {
	rows, err := inquire(ctx, s, s.lookups, s.tune(ctx), func(q *db.Queries) ([]db.PublicationsAfterRow, error) {
		return q.PublicationsAfter(ctx, db.PublicationsAfterParams{RunID: toUUID(run), Kind: string(kind), Name: name, After: int64(after), AtMost: int32(limit), PageBytes: store.PageBytes})
	})
	return column(rows, func(row db.PublicationsAfterRow) store.Publication {
		return store.Publication{Run: run, Kind: kind, Name: name, Offset: int(row.Position), Value: store.Payload(row.Value), At: row.At.Time}
	}), err
}

// PublishedNames implements [store.Inspector].
func (s *Store) PublishedNames(ctx context.Context, run store.ID, kind store.PublicationKind, limit int) ([]string, error) {
	return inquire(ctx, s, s.lookups, s.tune(ctx), func(q *db.Queries) ([]string, error) {
		return q.PublishedNames(ctx, int32(limit), toUUID(run), string(kind))
	})
}

// Backlogs implements [store.Inspector].
func (s *Store) Backlogs(ctx context.Context) ([]durabletype.Backlog, error) {
	rows, err := inquire(ctx, s, s.searches, s.tune(ctx), func(q *db.Queries) ([]db.BacklogsRow, error) { return q.Backlogs(ctx) })
	return column(rows, func(row db.BacklogsRow) durabletype.Backlog {
		return durabletype.Backlog{Queue: row.Queue, Workflow: row.Workflow, Runs: int(row.Runs), OldestWait: max(row.Now.Time.Sub(row.Since.Time), 0)}
	}), err
}

// CountStalled implements [store.Inspector].
func (s *Store) CountStalled(ctx context.Context) (map[string]int, error) {
	rows, err := inquire(ctx, s, s.searches, s.tune(ctx), func(q *db.Queries) ([]db.CountStalledRow, error) { return q.CountStalled(ctx) })
	counts := map[string]int{}
	for _, row := range rows {
		counts[row.Workflow] = int(row.Runs)
	}
	return counts, err
}

// Declarations implements [store.Inspector].
func (s *Store) Declarations(ctx context.Context) ([]durabletype.Declaration, error) {
	texts, err := inquire(ctx, s, s.lookups, nil, func(q *db.Queries) ([]string, error) { return q.Declarations(ctx) })
	each, damaged := convert(texts, func(text *string) (declared []durabletype.Declaration, err error) {
		err = fromJSON(*text, &declared)
		return declared, err
	})
	return slices.Concat(each...), cmp.Or(err, damaged)
}

// Replicated implements [store.Inspector].
func (s *Store) Replicated(ctx context.Context) (bool, error) {
	return inquire(ctx, s, s.searches, nil, func(q *db.Queries) (bool, error) { return q.Replicated(ctx) })
}

// Schedules implements [store.Inspector].
func (s *Store) Schedules(ctx context.Context) ([]store.Schedule, error) {
	rows, err := inquire(ctx, s, s.searches, nil, func(q *db.Queries) ([]db.Schedule, error) { return q.Schedules(ctx) })
	if err != nil {
		return nil, err
	}
	return convert(rows, fromSchedule)
}

// DeleteSchedule implements [store.Inspector].
func (s *Store) DeleteSchedule(ctx context.Context, name string) (bool, error) {
	deleted, err := inquire(ctx, s, s.searches, nil, func(q *db.Queries) (int64, error) { return q.DeleteSchedule(ctx, name) })
	return deleted > 0, err
}
