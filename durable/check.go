package durable

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/durable/internal/serving"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/replaycheck"
	"github.com/datalayer/datalayer-durable/internal/buildid"
	"github.com/datalayer/datalayer-durable/sql"
)

type (
	// Verdict is what a rehearsal of a run found.
	Verdict = durabletype.Verdict
	// Outlook says what a build would do with a run.
	Outlook = durabletype.Outlook
	// ReplayReport is what a build would do with the open runs of a database.
	ReplayReport = durabletype.ReplayReport
	// ReplayGroup is the runs of a workflow that have the same verdict.
	ReplayGroup = durabletype.ReplayGroup
)

// The outlooks.
const (
	Fits       = durabletype.Fits       // The code reaches what the run recorded, and does nothing else on the way.
	GoesOn     = durabletype.GoesOn     // The code has changed on the run's way, safely.
	Stalls     = durabletype.Stalls     // The run would stall.
	NoWorkflow = durabletype.NoWorkflow // The build doesn't have the run's workflow.
)

// CheckReplay says what this build would do with the open runs in a database, before it is deployed. It rehearses
// each with config's Workflows and Codec, as a worker would. It calls no step, writes nothing and applies no
// migration, so pool may lead to a standby. progress, if not nil, is told how many runs it has covered so far.
func CheckReplay(ctx context.Context, pool *pgxpool.Pool, config Config, progress func(runs int)) (*ReplayReport, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	worker, err := serving.WorkerOptions(config.workflows(), engine.WorkerOptions{})
	switch {
	case err != nil:
		return nil, err
	case pool == nil:
		return nil, errNoPool
	case len(worker.Bodies) == 0:
		return nil, ErrInvalid.Withf("Config has no Workflows to rehearse the runs with")
	}
	postgres, err := sql.Open(ctx, pool.Config(), config.storeOptions(""))
	if err != nil {
		return nil, err
	}
	defer postgres.Close(ctx)
	if err := postgres.CheckReadable(ctx); err != nil {
		return nil, err
	}
	return replaycheck.Check(ctx, replaycheck.Options{
		Store: postgres, Codec: config.Codec, Bodies: worker.Bodies, Timeout: config.CallTimeout, Progress: progress,
		Executions: host.Config{Build: buildid.Of(config.Version), Logger: config.Logger},
	})
}
