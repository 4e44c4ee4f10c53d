package sql

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/async"
	"github.com/datalayer/datalayer-durable/internal/outage"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

var (
	//go:embed bootstrap.sql
	bootstrap string
	// The nth file is version n. Its first line gives the lowest version that can use the schema after it.
	//go:embed migrations/*.sql
	migrationFiles embed.FS

	ourTables = []string{"migration", "run", "run_state", "journal", "message", "post", "datalayer_durable_heartbeat", "queue", "schedule", "candidate", "candidate_state", "chore", "ticket", "nudge"}
)

const (
	migrationConnectTimeout = 10 * time.Second
	// While a migration waits for a table, everyone else waits behind it. So it gives up soon, and tries again after a pause.
	migrationLockTimeout = "100ms"
	migrationPause       = time.Second
)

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
	m := migrator{schema: schema, pool: pool, files: migrationNames(), waits: outage.NewLog(logger)}
	driver := riverpgxv5.New(pool)
	m.river, err = newRiverMigrator(driver, schema)
	if err != nil {
		return err
	}
	if err = m.migrate(ctx); err == nil {
		err = checkRiver(ctx, driver, schema)
	}
	if err != nil {
		return fmt.Errorf("preparing schema %q: %w", schemaName, err)
	}
	return nil
}

func migrationNames() []string {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // It fails only on a bad pattern.
	return names
}

type migrator struct {
	schema *schema
	pool   *pgxpool.Pool
	river  riverMigrator
	files  []string
	waits  *outage.Log
}

func (m *migrator) migrate(ctx context.Context) error {
	state, err := m.inspect(ctx)
	if err != nil {
		return err
	}
	if state.version >= len(m.files) {
		if upToDate, err := m.river.upToDate(ctx); err != nil || upToDate {
			return err
		}
	}
	// A transaction's lock, unlike a session's, works through a pooler.
	return pgx.BeginTxFunc(ctx, m.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(lock pgx.Tx) error {
		p := &pipeline{schema: m.schema}
		p.exec(func(q *db.Queries) error { return q.TuneMigration(ctx, "0") })
		p.exec(func(q *db.Queries) error { return q.LockMigrations(ctx) })
		if err := p.send(ctx, lock); err != nil {
			return err
		}
		return m.applyAll(ctx)
	})
}

// schemaState is how far a schema has come.
type schemaState struct {
	exists bool
	// ours is set once the schema has our table of migrations, which is made before any other.
	ours    bool
	version int
}

// inspect refuses a database that this program can't use.
func (m *migrator) inspect(ctx context.Context) (schemaState, error) {
	found, err := fetch(ctx, m.schema, m.pool, nil, func(q *db.Queries) (db.InspectDatabaseRow, error) {
		return q.InspectDatabase(ctx, m.schema.name)
	})
	if err == nil && found.Encoding != "UTF8" && found.Encoding != "SQL_ASCII" {
		err = fmt.Errorf("the database's encoding is %s, which can't hold every value; use a UTF8 database", found.Encoding)
	}
	if err != nil || !found.HasMigrations {
		return schemaState{exists: found.HasSchema}, err
	}
	state, err := fetch(ctx, m.schema, m.pool, nil, func(q *db.Queries) (db.SchemaVersionRow, error) { return q.SchemaVersion(ctx) })
	if err == nil && int(state.CompatibleFrom) > len(m.files) {
		err = fmt.Errorf("the schema is at version %d, which needs a program that knows version %d or later; this one knows %d: upgrade it",
			state.Version, state.CompatibleFrom, len(m.files))
	}
	return schemaState{exists: true, ours: true, version: int(state.Version)}, err
}

// adopt makes a schema ours, unless it has a table that a migration would create or alter.
func (m *migrator) adopt(ctx context.Context, exists bool) error {
	taken, err := fetch(ctx, m.schema, m.pool, nil, func(q *db.Queries) ([]string, error) {
		return q.ExistingTables(ctx, m.schema.name, slices.Concat(ourTables, riverTables))
	})
	if err != nil {
		return err
	}
	if len(taken) > 0 {
		return durabletype.ErrInvalid.Withf("it has tables that this library did not create (%s), and nothing was changed; "+
			"give the library a schema of its own", strings.Join(taken, ", "))
	}
	statements := m.schema.qualify(bootstrap)
	// IF NOT EXISTS would still need the privilege to create it.
	if !exists {
		statements = "CREATE SCHEMA " + pgx.Identifier{m.schema.name}.Sanitize() + ";\n" + statements
	}
	_, err = m.pool.Exec(ctx, statements)
	return err
}

func (m *migrator) applyAll(ctx context.Context) error {
	state, err := m.inspect(ctx)
	if err == nil && !state.ours {
		err = m.adopt(ctx, state.exists)
	}
	if err != nil {
		return err
	}
	if err := m.river.migrate(ctx); err != nil {
		return err
	}
	for version := state.version; version < len(m.files); version++ {
		if err := m.applyPatiently(ctx, version+1); err != nil {
			return fmt.Errorf("%s: %w", m.files[version], err)
		}
	}
	return nil
}

// applyPatiently outwaits the transactions that hold a table which the migration must lock.
func (m *migrator) applyPatiently(ctx context.Context, version int) error {
	for {
		err := m.apply(ctx, version)
		if !isLockTimeout(err) && causeOf(err) != conflict {
			return err
		}
		err = fmt.Errorf("another transaction, such as a dump, holds a table that the migration must lock: %w", err)
		if m.waits.Note(ctx, "migrate", err); !async.Sleep(ctx, migrationPause) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

func (m *migrator) apply(ctx context.Context, version int) error {
	text, err := migrationFiles.ReadFile(m.files[version-1])
	if err != nil {
		return err
	}
	var compatibleFrom int32
	if _, err := fmt.Sscanf(string(text), "-- compatible from: %d", &compatibleFrom); err != nil {
		return err
	}
	return pgx.BeginTxFunc(ctx, m.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := executeIn(ctx, m.schema, tx, func(q *db.Queries) error { return q.TuneMigration(ctx, migrationLockTimeout) }); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, m.schema.qualify(string(text))); err != nil {
			return err
		}
		return executeIn(ctx, m.schema, tx, func(q *db.Queries) error { return q.RecordMigration(ctx, int32(version), compatibleFrom) })
	})
}
