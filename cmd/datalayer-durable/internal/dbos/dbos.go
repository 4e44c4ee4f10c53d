// Package dbos reads the Python service's tables: the runs that it left open, and what its callers sent.
package dbos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/dbos/db"
)

const checkTimeout = time.Minute

// CheckDrained returns an error if DBOS has open runs, or if its tables can't be read. This service can't
// execute those runs, so they would wait for ever once it had replaced that one.
func CheckDrained(ctx context.Context, config *pgx.ConnConfig) error {
	open := map[string]int64{}
	err := eachDatabase(ctx, config, func(ctx context.Context, queries *db.Queries, database string) error {
		count, err := queries.OpenDBOSRuns(ctx)
		if count > 0 {
			open[database] = count
		}
		return err
	})
	if err != nil || len(open) == 0 {
		return err
	}
	var counts []string
	for _, database := range slices.Sorted(maps.Keys(open)) {
		counts = append(counts, fmt.Sprintf("%d in the database %s", open[database], database))
	}
	return fmt.Errorf("DBOS still has open runs, which this service cannot execute: %s", strings.Join(counts, " and "))
}

type reader func(ctx context.Context, queries *db.Queries, database string) error

// eachDatabase reads DBOS's tables in a database and in its sibling, whose name ends in _dbos_sys. It leaves out one that has none.
func eachDatabase(ctx context.Context, config *pgx.ConnConfig, read reader) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	config = config.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // Prepares nothing, for a pooler's sake.
	sibling, err := readDatabase(ctx, config, read)
	if err == nil && sibling != "" {
		config.Database = sibling
		_, err = readDatabase(ctx, config, read)
	}
	if err != nil {
		return fmt.Errorf("reading DBOS's tables in the database %q: %w", config.Database, err)
	}
	return nil
}

func readDatabase(ctx context.Context, config *pgx.ConnConfig, read reader) (sibling string, err error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	queries := db.New(conn)
	found, err := queries.FindDBOS(ctx)
	if err != nil || !found.Here {
		return found.Sibling, err
	}
	return found.Sibling, read(ctx, queries, found.Database)
}
