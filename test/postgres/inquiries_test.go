package postgres

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/sql"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestASlowListHoldsUpNoReadOfOneRun(t *testing.T) {
	r := parallel(t)
	progress, state := durable.Progress[int]{}, durable.State[int]{Name: "state"}
	worker := r.Node(durable.Config{Connections: sql.MinConnections, Workflows: []durable.Handler{flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		return 0, durable.Do(ctx, "step", func(ctx context.Context) error { _, err := progress.Load(ctx); return err })
	})}})
	_, err := begin(r).Exec(r.Ctx, "LOCK TABLE "+r.Schema+".schedule")
	require.NoError(t, err)
	go func() { _, _ = worker.Store.Schedules(r.Ctx) }()
	r.Eventually("the list waits", func() bool {
		return count(r, "pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '-- name: Schedules %' || $1 || '%'", r.Schema) == 1
	})

	require.NoError(t, worker.Health(r.Ctx).Database)
	rig.Result(r, rig.Start(r, flow, "run", 0))
	_, err = worker.Describe(r.Ctx, "run")
	assert.NoError(t, err)
	_, _, err = state.Get(r.Ctx, worker.Client, "run")
	assert.NoError(t, err)
}
