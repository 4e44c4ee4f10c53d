package migrate

import (
	"context"
	"errors"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// RiverTables are those whose presence shows that a River uses the schema.
var RiverTables = []string{"river_job", "river_migration"}

// riverVersion is the last of River's migrations that we have tested. An application may select a River that has more.
const riverVersion = 8

// RiverMigrator applies River's own migrations.
type RiverMigrator struct {
	migrator *rivermigrate.Migrator[pgx.Tx]
}

// NewRiverMigrator returns the migrator of a schema.
func NewRiverMigrator(driver riverdriver.Driver[pgx.Tx], schema string) (RiverMigrator, error) {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Schema: schema, Logger: slog.New(slog.DiscardHandler)})
	return RiverMigrator{migrator}, err
}

// UpToDate reports whether the schema has all the migrations that we have tested.
func (m RiverMigrator) UpToDate(ctx context.Context) (bool, error) {
	result, err := m.migrator.Validate(ctx, &rivermigrate.ValidateOpts{TargetVersion: riverVersion})
	return err == nil && result.OK, err
}

// Migrate applies those that it lacks.
func (m RiverMigrator) Migrate(ctx context.Context) error {
	_, err := m.migrator.Migrate(ctx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{TargetVersion: riverVersion})
	return err
}

// CheckRiver refuses a River that can't read the schema's jobs and queues, whose every fetch would fail.
func CheckRiver(ctx context.Context, driver riverdriver.Driver[pgx.Tx], schema string) error {
	client, err := river.NewClient(driver, &river.Config{Schema: schema, Logger: slog.New(slog.DiscardHandler)})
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

// isUndefined reports whether a statement named a column or a table that doesn't exist.
func isUndefined(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (pgErr.Code == "42703" || pgErr.Code == "42P01")
}
