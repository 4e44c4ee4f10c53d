package sql

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/datalayer/datalayer-durable/sql/internal/migrate"
)

var (
	//go:embed bootstrap.sql
	bootstrap string
	// The nth file is version n. Its first line gives the lowest version that can use the schema after it.
	//go:embed migrations/*.sql
	migrationFiles embed.FS

	ourTables = []string{"migration", "run", "run_state", "journal", "message", "post", "datalayer_durable_heartbeat", "queue", "schedule", "candidate", "candidate_state", "chore", "ticket", "nudge", "label", "bulk"}
)

const migrationConnectTimeout = 10 * time.Second

// Migrate brings a schema up to date, River's tables included, creating it if need be. Any number of
// processes may call it at once. A schema that is up to date needs no privilege but to read it.
func Migrate(ctx context.Context, config *pgxpool.Config, schemaName string, logger *slog.Logger) error {
	schema, err := newSchema(schemaName)
	if err != nil {
		return err
	}
	// One connection holds the lock and the other migrates, for as long as that takes.
	config = ownConfig(config, 2, migrationConnectTimeout)
	config.ConnConfig.Tracer = nil
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer pool.Close()
	driver := riverpgxv5.New(pool)
	river, err := migrate.NewRiverMigrator(driver, schema.name)
	if err != nil {
		return err
	}
	if err = schema.migrations(pool).Migrate(ctx, river, logger); err == nil {
		err = migrate.CheckRiver(ctx, driver, schema.name)
	}
	if err != nil {
		return fmt.Errorf("preparing schema %q: %w", schemaName, err)
	}
	return nil
}

func (s *schema) migrations(pool *pgxpool.Pool) *migrate.Schema {
	return &migrate.Schema{Name: s.name, Qualify: s.qualify, Pool: pool, Bootstrap: bootstrap, Files: migrationFiles, Tables: slices.Concat(ourTables, migrate.RiverTables)}
}

// CheckUpToDate refuses a schema that [Migrate] would have to change.
func (s *Store) CheckUpToDate(ctx context.Context) error {
	state, err := s.schema.migrations(s.pool).Inspect(ctx)
	if err == nil && state.Version > 0 && state.Version < state.Latest {
		err = fmt.Errorf("the schema %q is at version %d, and this program needs version %d and will not migrate it: "+
			"upgrade the program that owns it, or use the release that it is built with", s.schema.name, state.Version, state.Latest)
	}
	return cmp.Or(err, s.CheckReadable(ctx))
}
