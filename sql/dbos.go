package sql

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/sql/internal/db"
)

// OpenDBOSRuns counts the unfinished workflows that DBOS has in a database and in its sibling, whose
// name ends in _dbos_sys. It leaves out a database that has none.
func OpenDBOSRuns(ctx context.Context, config *pgx.ConnConfig) (byDatabase map[string]int64, err error) {
	byDatabase = map[string]int64{}
	config = config.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // Prepares nothing, for a pooler's sake.
	sibling, err := countDBOSRuns(ctx, config, byDatabase)
	if err == nil && sibling != "" {
		config.Database = sibling
		_, err = countDBOSRuns(ctx, config, byDatabase)
	}
	if err != nil {
		return nil, fmt.Errorf("reading DBOS's tables in the database %q: %w", config.Database, err)
	}
	return byDatabase, nil
}

func countDBOSRuns(ctx context.Context, config *pgx.ConnConfig, byDatabase map[string]int64) (sibling string, err error) {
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
