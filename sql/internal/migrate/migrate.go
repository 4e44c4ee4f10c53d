// Package migrate applies numbered SQL files to a schema, in such a way that its other users carry on meanwhile.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/async"
	"github.com/datalayer/datalayer-durable/internal/outage"
	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

const (
	// While a migration waits for a table, everyone else waits behind it. So it gives up soon, and tries again after a pause.
	lockTimeout = "100ms"
	pause       = time.Second
	// turnPause is the time between two tries for the right to migrate.
	turnPause = 50 * time.Millisecond
)

// Schema is a schema, and what it should come to hold.
type Schema struct {
	Name string
	// Qualify puts Name into a statement.
	Qualify func(string) string
	// Pool needs two connections for Migrate: one holds the lock, and the other migrates.
	Pool *pgxpool.Pool
	// Bootstrap creates the table of migrations.
	Bootstrap string
	// Files has version n as the nth of migrations/*.sql. Its first line gives the lowest version that can use the schema after it.
	Files fs.FS
	// Tables are those that the migrations create or alter.
	Tables []string
}

// Dependency is another library's migrations, which come before ours.
type Dependency interface {
	UpToDate(ctx context.Context) (bool, error)
	Migrate(ctx context.Context) error
}

// State is how far a schema has come.
type State struct {
	// Version is the schema's, and Latest the last that this program knows.
	Version, Latest int

	exists bool
	// ours is set once the schema has our table of migrations, which is made before any other.
	ours bool
}

func (s *Schema) files() []string {
	names, _ := fs.Glob(s.Files, "migrations/*.sql") // It fails only on a bad pattern.
	return names
}

// Inspect refuses a database that this program can't use.
func (s *Schema) Inspect(ctx context.Context) (State, error) {
	q := s.queries(s.Pool)
	found, err := q.InspectDatabase(ctx, s.Name)
	if err == nil && found.Encoding != "UTF8" && found.Encoding != "SQL_ASCII" {
		err = fmt.Errorf("the database's encoding is %s, which can't hold every value; use a UTF8 database", found.Encoding)
	}
	state := State{Latest: len(s.files()), exists: found.HasSchema, ours: found.HasMigrations}
	if err != nil || !state.ours {
		return state, err
	}
	stored, err := q.SchemaVersion(ctx)
	if state.Version = int(stored.Version); err == nil && int(stored.CompatibleFrom) > state.Latest {
		err = fmt.Errorf("the schema is at version %d, which needs a program that knows version %d or later; this one knows %d: upgrade it",
			stored.Version, stored.CompatibleFrom, state.Latest)
	}
	return state, err
}

// Migrate brings the schema up to date. Any number of processes may call it at once.
func (s *Schema) Migrate(ctx context.Context, first Dependency, logger *slog.Logger) error {
	state, err := s.Inspect(ctx)
	if err != nil {
		return err
	}
	if state.Version >= state.Latest {
		if upToDate, err := first.UpToDate(ctx); err != nil || upToDate {
			return err
		}
	}
	for {
		locked := false
		// A transaction's lock, unlike a session's, works through a pooler.
		err := s.transact(ctx, "0", func(lock pgx.Tx) (err error) {
			if locked, err = s.queries(lock).TryLockMigrations(ctx); err != nil || !locked {
				return err
			}
			// The last prepared statement keeps its snapshot until a plain one follows, and the building of an index would wait for that.
			if _, err := lock.Exec(ctx, "SELECT"); err != nil {
				return err
			}
			return s.applyAll(ctx, first, logger)
		})
		if err != nil || locked {
			return err
		}
		if !async.Sleep(ctx, turnPause) {
			return fmt.Errorf("another process is migrating: %w", ctx.Err())
		}
	}
}

func (s *Schema) transact(ctx context.Context, lockTimeout string, do func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, s.Pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := s.queries(tx).TuneMigration(ctx, lockTimeout); err != nil {
			return err
		}
		return do(tx)
	})
}

// adopt makes a schema ours, unless it has a table that a migration would create or alter.
func (s *Schema) adopt(ctx context.Context, exists bool) error {
	taken, err := s.queries(s.Pool).ExistingTables(ctx, s.Name, s.Tables)
	if err != nil {
		return err
	}
	if len(taken) > 0 {
		return durabletype.ErrInvalid.Withf("it has tables that this library did not create (%s), and nothing was changed; "+
			"give the library a schema of its own", strings.Join(taken, ", "))
	}
	statements := s.Qualify(s.Bootstrap)
	// IF NOT EXISTS would still need the privilege to create it.
	if !exists {
		statements = "CREATE SCHEMA " + pgx.Identifier{s.Name}.Sanitize() + ";\n" + statements
	}
	_, err = s.Pool.Exec(ctx, statements)
	return err
}

func (s *Schema) applyAll(ctx context.Context, first Dependency, logger *slog.Logger) error {
	state, err := s.Inspect(ctx)
	if err == nil && !state.ours {
		err = s.adopt(ctx, state.exists)
	}
	if err == nil {
		err = first.Migrate(ctx)
	}
	if err != nil {
		return err
	}
	waits := outage.NewLog(logger)
	for i, name := range s.files()[min(state.Version, state.Latest):] {
		m, err := s.read(name, state.Version+i+1)
		if err == nil {
			err = s.applyPatiently(ctx, m, waits, logger)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// applyPatiently outwaits the transactions that hold a table which the migration must lock.
func (s *Schema) applyPatiently(ctx context.Context, m migration, waits *outage.Log, logger *slog.Logger) error {
	const lockNotAvailable, deadlock = "55P03", "40P01"
	for {
		err := s.apply(ctx, m, logger)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != lockNotAvailable && refusal.Code != deadlock {
			return err
		}
		err = fmt.Errorf("another transaction, such as a dump, holds a table that the migration must lock: %w", err)
		if waits.Note(ctx, "migrate", err); !async.Sleep(ctx, pause) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// qualified puts the schema's name into sqlc's queries.
type qualified struct {
	conn    db.DBTX
	qualify func(string) string
}

func (s *Schema) queries(conn db.DBTX) *db.Queries { return db.New(qualified{conn, s.Qualify}) }

func (q qualified) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return q.conn.Exec(ctx, q.qualify(sql), args...)
}

func (q qualified) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return q.conn.Query(ctx, q.qualify(sql), args...)
}

func (q qualified) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return q.conn.QueryRow(ctx, q.qualify(sql), args...)
}
