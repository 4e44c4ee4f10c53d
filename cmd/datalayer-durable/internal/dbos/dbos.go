// Package dbos finds the runs that the Python service left open in DBOS's tables.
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
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	open, err := openRuns(ctx, config)
	if len(open) == 0 {
		return err
	}
	var counts []string
	for _, database := range slices.Sorted(maps.Keys(open)) {
		counts = append(counts, fmt.Sprintf("%d in the database %s", open[database], database))
	}
	return fmt.Errorf("DBOS still has open runs, which this service cannot execute: %s", strings.Join(counts, " and "))
}

// openRuns counts the unfinished workflows that DBOS has in a database and in its sibling, whose
// name ends in _dbos_sys. It leaves out a database that has none.
func openRuns(ctx context.Context, config *pgx.ConnConfig) (byDatabase map[string]int64, err error) {
	byDatabase = map[string]int64{}
	config = config.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // Prepares nothing, for a pooler's sake.
	sibling, err := countRuns(ctx, config, byDatabase)
	if err == nil && sibling != "" {
		config.Database = sibling
		_, err = countRuns(ctx, config, byDatabase)
	}
	if err != nil {
		return nil, fmt.Errorf("reading DBOS's tables in the database %q: %w", config.Database, err)
	}
	return byDatabase, nil
}

func countRuns(ctx context.Context, config *pgx.ConnConfig, byDatabase map[string]int64) (sibling string, err error) {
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
	open, err := queries.OpenDBOSRuns(ctx)
	if open > 0 {
		byDatabase[found.Database] = open
	}
	return found.Sibling, err
}
