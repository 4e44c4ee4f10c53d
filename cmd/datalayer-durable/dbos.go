package main

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/sql"
)

const (
	dbosDrainingVariable = "DATALAYER_DURABLE_DBOS_DRAINING"
	dbosCheckTimeout     = time.Minute
)

// checkDBOS refuses a database in which the Python service has open runs. This service can't execute them,
// so they would wait for ever once it had replaced that one.
func (d databaseSettings) checkDBOS(ctx context.Context, config *pgx.ConnConfig, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, dbosCheckTimeout)
	defer cancel()
	open, err := sql.OpenDBOSRuns(ctx, config)
	if len(open) > 0 {
		var counts []string
		for _, database := range slices.Sorted(maps.Keys(open)) {
			counts = append(counts, fmt.Sprintf("%d in the database %s", open[database], database))
		}
		err = fmt.Errorf("DBOS still has open runs, which this service cannot execute: %s", strings.Join(counts, " and "))
	}
	switch {
	case err == nil:
		return nil
	case d.DBOSDraining:
		log.Warn("starting all the same, since "+dbosDrainingVariable+" is set", "found", err)
		return nil
	default:
		return fmt.Errorf("%w; let the Python service finish or cancel its runs, or set %s=true while its workers go on draining them", err, dbosDrainingVariable)
	}
}
