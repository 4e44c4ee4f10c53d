package sql

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// All that knows of River's tables, notices and migrations is here and in queries/river.sql, but for the
// migrations that tune and index its job table. Package queue runs River's fetch, through river_driver.go.

// riverTables are those whose presence shows that a River uses the schema.
var riverTables = []string{"river_job", "river_migration"}

// riverVersion is the last of River's migrations that we have tested. An application may select a River that has more.
const riverVersion = 8

// riverMigrator applies River's own migrations.
type riverMigrator struct {
	migrator *rivermigrate.Migrator[pgx.Tx]
}

func newRiverMigrator(driver riverdriver.Driver[pgx.Tx], s *schema) (riverMigrator, error) {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Schema: s.name, Logger: slog.New(slog.DiscardHandler)})
	return riverMigrator{migrator}, err
}

func (m riverMigrator) UpToDate(ctx context.Context) (bool, error) {
	result, err := m.migrator.Validate(ctx, &rivermigrate.ValidateOpts{TargetVersion: riverVersion})
	return err == nil && result.OK, err
}

func (m riverMigrator) Migrate(ctx context.Context) error {
	_, err := m.migrator.Migrate(ctx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{TargetVersion: riverVersion})
	return err
}

// checkRiver refuses a River that can't read the schema's jobs and queues, whose every fetch would fail.
func checkRiver(ctx context.Context, driver riverdriver.Driver[pgx.Tx], s *schema) error {
	client, err := river.NewClient(driver, &river.Config{Schema: s.name, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if _, err = client.JobList(ctx, river.NewJobListParams().IDs(0)); err == nil {
		_, err = client.QueueList(ctx, river.NewQueueListParams().First(1))
	}
	if isUndefined(err) {
		return durabletype.ErrInvalid.Withf("the version of River in this program can't use the tables of River's migration %d (%v); "+
			"select the River that this library's go.mod names, or upgrade this library", riverVersion, err)
	}
	return err
}

// jobIDs names the sequence from which a run that is queued takes its job's id.
func (s *schema) jobIDs() string { return s.qualify("durable.river_job_id_seq") }

// addJobs gives jobs to the runs that the batch has queued, and deletes the jobs that no longer stand.
func (x *exchange) addJobs() {
	var queued []pgtype.UUID
	var spent []int64
	queue := func(run *store.Row) {
		if queued = append(queued, toUUID(run.ID)); !slices.Contains(x.queuesWithJobs, run.Queue) {
			x.queuesWithJobs = append(x.queuesWithJobs, run.Queue)
		}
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

// jobNotices tells River of the batch's new jobs, as its own insert would.
func (x *exchange) jobNotices() (channels, payloads []string) {
	for _, queue := range x.queuesWithJobs {
		channels, payloads = append(channels, x.schema.name+".river_insert"), append(payloads, `{"queue":"`+queue+`"}`)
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
