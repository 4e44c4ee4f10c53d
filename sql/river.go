package sql

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/riverqueue/river/rivertype"

	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// All that knows of River's tables and notices is here and in queries/river.sql, but for the
// migrations: River's own, in internal/migrate, and ours that tune and index its job table. Package queue runs River's fetch, through river_driver.go.

// jobIDs names the sequence from which a run that is queued takes its job's id.
func (s *schema) jobIDs() string { return s.qualify("durable.river_job_id_seq") }

// addJobs gives jobs to the runs that the batch has queued, and deletes the jobs that no longer stand.
func (x *exchange) addJobs() {
	var queued []pgtype.UUID
	var spent []int64
	queue := func(run *store.Row) {
		queued, x.queued = append(queued, toUUID(run.ID)), append(x.queued, run)
	}
	for _, run := range x.b.Inserts {
		if run.Route != "" && !run.NeedsAdmission {
			queue(&run.Row)
		}
	}
	for _, save := range x.b.Saves {
		if save.Job != 0 && !save.KeepsJob() {
			spent = append(spent, save.Job)
		}
		if save.NewJob {
			queue(&save.Row)
		}
	}
	if len(spent) > 0 {
		x.exec(func(q *db.Queries) error { return q.DeleteJobs(x.ctx, spent) })
	}
	if len(queued) > 0 {
		x.exec(func(q *db.Queries) error { return q.InsertJobs(x.ctx, queued) })
	}
}

// jobNotices tells River of the batch's new jobs, as its own insert would. It names their runs only if the batch is the whole
// of a transaction's, and they have one priority: any others are for River to put in order.
func (x *exchange) jobNotices(whole bool) (channels, payloads []string) {
	// So many IDs, with the longest names, stay under PostgreSQL's 8,000 bytes.
	const maxNamed = 100
	offers := map[store.Lane]*store.Offer{}
	for _, run := range x.queued {
		whole = whole && run.Priority == x.queued[0].Priority && !run.AwaitsRoom // A name would bring it to the same worker each time.
		lane := store.Lane{Queue: run.Queue, Route: run.Route}
		if offers[lane] == nil {
			if offers[lane] = (&store.Offer{Queue: run.Queue, Workflow: run.Workflow}); run.Route != store.Route(run.Workflow, "") {
				offers[lane].Version = run.Version
			}
		}
		offers[lane].Runs = append(offers[lane].Runs, run.ID)
	}
	for _, offer := range offers {
		if len(offer.Runs) > maxNamed || !whole {
			offer.Runs = nil
		}
		channels, payloads = append(channels, x.schema.name+".river_insert"), append(payloads, toJSON(offer))
	}
	return channels, payloads
}

// FetchJobs marks as running the first jobs of a queue that are on one of the routes, and returns them.
func (s *Store) FetchJobs(ctx context.Context, queue string, routes []string, limit int) ([]*rivertype.JobRow, error) {
	jobs, err := askForRiver(ctx, s, func(q *db.Queries) ([]db.FetchJobsRow, error) { return q.FetchJobs(ctx, queue, routes, int32(limit)) })
	return column(jobs, func(job db.FetchJobsRow) *rivertype.JobRow {
		return &rivertype.JobRow{
			ID: job.ID, Kind: job.Kind, Queue: queue, EncodedArgs: job.Args, Metadata: []byte("{}"), State: rivertype.JobStateRunning,
			Attempt: 1, MaxAttempts: 1, ScheduledAt: job.ScheduledAt.Time, AttemptedAt: &job.AttemptedAt.Time,
		}
	}), err
}

// LanesWithJobs lists the lanes that have a job to fetch.
func (s *Store) LanesWithJobs(ctx context.Context) ([]store.Lane, error) {
	lanes, err := askForRiver(ctx, s, func(q *db.Queries) ([]db.LanesWithJobsRow, error) { return q.LanesWithJobs(ctx) })
	return column(lanes, func(lane db.LanesWithJobsRow) store.Lane { return store.Lane(lane) }), err
}

// askForRiver bounds a query, since River's fetch has no deadline. A fetch that did not commit has no jobs.
func askForRiver[T any](ctx context.Context, s *Store, call func(*db.Queries) ([]T, error)) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var rows []T
	p := &pipeline{schema: s.schema}
	p.exec(func(q *db.Queries) error { return q.Tune(ctx, "0", s.idleTimeout, true) })
	p.exec(allowSorts(ctx, false))
	query(p, call, into(&rows))
	if err := p.commit(ctx, s.pool); err != nil {
		return nil, err
	}
	return rows, nil
}

// jobFinders find the queued runs whose job was fetched longer ago than patience, or is gone.
func jobFinders(ctx context.Context, served []store.Lane, patience time.Duration, limit int) []runFinder {
	queues, routes := laneColumns(served)
	return []runFinder{
		func(q *db.Queries) ([]pgtype.UUID, error) {
			return q.RunsWithStaleJobs(ctx, toInterval(patience), int32(limit))
		},
		func(q *db.Queries) ([]pgtype.UUID, error) {
			return q.RunsWithoutJobs(ctx, queues, routes, toInterval(patience))
		},
	}
}

func (s *Store) compactJobs(ctx context.Context) error {
	p := &pipeline{schema: s.schema}
	p.exec(func(q *db.Queries) error { return q.LiftTimeouts(ctx) })
	p.exec(func(q *db.Queries) error { return q.CompactJobs(ctx) })
	return p.commit(ctx, s.pool)
}
